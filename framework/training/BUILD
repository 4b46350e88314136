load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "training",
    srcs = [
        "appender.h",
        "baked_numbers.cc",
        "baked_numbers.h",
        "export_checks.cc",
        "fixed_batch.cc",
        "gradients.cc",
        "loss.cc",
        "modes.cc",
        "optimizer.cc",
        "parameters.cc",
        "row_flow.cc",
        "row_flow.h",
        "training.cc",
    ],
    hdrs = [
        "export_checks.h",
        "fixed_batch.h",
        "gradients.h",
        "loss.h",
        "modes.h",
        "optimizer.h",
        "parameters.h",
        "training.h",
    ],
    visibility = [
        "//:__pkg__",
        "//examples:__subpackages__",
        "//framework/c_api:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        ":op_names",
        "//framework/core",
        "//platform:base",
    ],
)

weft_library(
    name = "op_names",
    hdrs = ["op_names.h"],
    visibility = ["//tools/profile:__pkg__"],
)
