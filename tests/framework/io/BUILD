load("//tools/build:rules.bzl", "weft_library", "weft_test")

weft_library(
    name = "scratch",
    testonly = True,
    hdrs = ["scratch.h"],
    deps = ["@weft_deps//:gtest"],
)

weft_test(
    name = "files_test",
    srcs = [
        "atomic_file_test.cc",
        "tensor_files_test.cc",
    ],
    data = glob([
        "data/*.gz",
        "data/*.npy",
        "data/*.npz",
    ]),
    deps = [
        ":scratch",
        "//framework/io:atomic_file",
        "//framework/io:tensor_files",
        "//tests/support",
    ],
)

weft_test(
    name = "models_test",
    srcs = [
        "onnx_test.cc",
        "text_format_test.cc",
    ],
    data = [
        "data/version_1.weft",
        "//tests/fixtures",
    ],
    deps = [
        ":scratch",
        "//framework/io",
        "//tests/support",
        "@weft_deps//:onnx",
    ],
)
