load("//tools/build:rules.bzl", "weft_test")

weft_test(
    name = "operators_test",
    srcs = [
        "arithmetic_test.cc",
        "cases.cc",
        "cases.h",
        "harness.cc",
        "harness.h",
        "layers_test.cc",
        "rules_test.cc",
        "shape_test.cc",
        "sparse_test.cc",
    ],
    # Tables of tensors take far longer to optimise than to run.
    copts = ["-O0"],
    data = ["//tests/fixtures"],
    deps = [
        "//framework/core",
        "//framework/io",
        "//framework/training",
        "//operators",
        "//platform:thread_pool",
        "//tests/support",
    ],
)
