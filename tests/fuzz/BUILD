load("//tools/build:rules.bzl", "weft_binary", "weft_library", "weft_test")

package(default_testonly = True)

weft_library(
    name = "targets",
    srcs = [
        "files.h",
        "onnx_inputs.cc",
        "onnx_inputs.h",
        "targets.cc",
    ],
    hdrs = ["targets.h"],
    data = [
        "//tests/fixtures/exports",
        "//tests/framework:data/profile_1.json",
        "//tests/framework/io:data",
    ],
    implementation_deps = [
        "//:weft",
        "//framework/io:text_format",
        "//tools/cli:flags",
        "//tools/cli:step_log",
        "@weft_deps//:gflags",
        "@weft_deps//:onnx",
        "@weft_deps//:zlib",
        "@weft_onnx_tests//:data",
    ],
)

weft_test(
    name = "properties_test",
    size = "medium",
    srcs = ["properties_test.cc"],
    tags = ["engine"],
    deps = [
        ":targets",
        "//platform:base",
    ],
)

weft_library(
    name = "entry_points",
    srcs = ["fuzzer.cc"],
    deps = [":targets"],
    alwayslink = True,
)

# Needs --config=fuzz.
weft_binary(
    name = "fuzzer",
    linkopts = [
        "-Wl,--wrap=__sanitizer_cov_trace_pc",
        "-Wl,--wrap=_Znwm",
        # The sanitizer's library reports comparisons of strings to libFuzzer.
        "-Wl,--export-dynamic-symbol=__sanitizer_weak_hook_*",
    ],
    tags = ["manual"],
    deps = [
        ":entry_points",
        "@weft_lint//:libfuzzer",
    ],
)
