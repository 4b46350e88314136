load("//tools/build:rules.bzl", "weft_library", "weft_test")

filegroup(
    name = "data",
    srcs = glob(["data/*"]),
    visibility = ["//tests/fuzz:__pkg__"],
)

weft_library(
    name = "scratch",
    testonly = True,
    hdrs = ["scratch.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["@weft_deps//:gtest"],
)

weft_library(
    name = "file_bytes",
    testonly = True,
    hdrs = ["file_bytes.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//framework/core"],
)

weft_test(
    name = "files_test",
    srcs = [
        "atomic_file_test.cc",
        "checkpoint_test.cc",
        "dataset_test.cc",
        "mapping_test.cc",
        "tensor_files_test.cc",
    ],
    data = glob([
        "data/*.gz",
        "data/*.npy",
        "data/*.npz",
        "data/*.safetensors",
    ]),
    deps = [
        ":file_bytes",
        ":scratch",
        "//framework/io:atomic_file",
        "//framework/io:tensor_files",
        "//framework/io:text_format",
        "//tests/details/scheduler:allocation_counter",
        "//tests/support",
        "//tools/cli:dataset",
    ],
)

weft_test(
    name = "models_test",
    srcs = [
        "onnx_models.h",
        "onnx_opsets_test.cc",
        "onnx_save_test.cc",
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
        "//operators",
        "//tests/support",
        "@weft_deps//:onnx",
    ],
)
