load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//visibility:public"])

weft_library(
    name = "io",
    srcs = ["model.cc"],
    hdrs = ["model.h"],
    implementation_deps = [":file"],
    deps = [
        ":atomic_file",
        ":onnx",
        ":tensor_files",
        ":text_format",
        "//framework/core",
    ],
)

weft_library(
    name = "atomic_file",
    srcs = ["atomic_file.cc"],
    hdrs = ["atomic_file.h"],
    implementation_deps = [":file"],
    deps = ["//platform:base"],
)

weft_library(
    name = "onnx",
    srcs = [
        "onnx_checks.cc",
        "onnx_checks.h",
        "onnx_file.cc",
        "onnx_file.h",
        "onnx_import.cc",
        "onnx_nodes.cc",
        "onnx_nodes.h",
        "onnx_order.cc",
        "onnx_order.h",
        "onnx_save.cc",
        "onnx_training.cc",
        "onnx_training.h",
        "onnx_types.cc",
        "onnx_types.h",
        "op_draft.h",
        "opsets.cc",
        "opsets.h",
        "sequence_parts.cc",
        "sequence_parts.h",
    ],
    hdrs = ["onnx.h"],
    implementation_deps = [
        ":atomic_file",
        ":elements",
        ":file",
        ":inflate",
        "@weft_deps//:onnx",
    ],
    deps = ["//framework/core"],
)

weft_library(
    name = "tensor_files",
    srcs = [
        "byte_reader.h",
        "checkpoint.cc",
        "fingerprint.cc",
        "idx.cc",
        "mapping.cc",
        "npy.cc",
        "npz.cc",
        "safetensors.cc",
        "tensor_files.cc",
        "tensor_formats.h",
    ],
    hdrs = [
        "checkpoint.h",
        "mapping.h",
        "raw_tensor.h",
        "tensor_files.h",
    ],
    implementation_deps = [
        ":atomic_file",
        ":elements",
        ":file",
        ":inflate",
        "//platform:communicator",
        "@weft_deps//:json",
    ],
    deps = ["//framework/core"],
)

weft_library(
    name = "profile_file",
    srcs = [
        "profile_format.h",
        "profile_reader.cc",
        "profile_writer.cc",
    ],
    hdrs = ["profile_file.h"],
    implementation_deps = [
        ":atomic_file",
        ":file",
        ":text_format",
        "@weft_deps//:json",
    ],
    deps = ["//framework/core:reports"],
)

weft_library(
    name = "profile_merge",
    srcs = [
        "profile_gatherer.cc",
        "profile_merge.cc",
    ],
    hdrs = [
        "profile_gatherer.h",
        "profile_merge.h",
    ],
    implementation_deps = [":profile_file"],
    deps = [
        "//framework/core:reports",
        "//platform:process_group",
    ],
)

weft_library(
    name = "text_format",
    srcs = [
        "text_lexer.cc",
        "text_lexer.h",
        "text_parser.cc",
        "text_printer.cc",
        "text_syntax.h",
        "utf8.h",
    ],
    hdrs = [
        "text_format.h",
        "text_parser.h",
    ],
    implementation_deps = ["//framework/core:op_form"],
    deps = ["//framework/core"],
)

weft_library(
    name = "elements",
    srcs = ["elements.cc"],
    hdrs = ["elements.h"],
    visibility = ["//visibility:private"],
    deps = ["//framework/core"],
)

weft_library(
    name = "inflate",
    srcs = ["inflate.cc"],
    hdrs = [
        "hex.h",
        "inflate.h",
    ],
    implementation_deps = [
        "//platform:memory_limit",
        "@weft_deps//:zlib",
    ],
    visibility = ["//visibility:private"],
    deps = ["//platform:base"],
)

weft_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    implementation_deps = ["//platform:memory_limit"],
    visibility = ["//visibility:private"],
    deps = ["//platform:base"],
)
