load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "operators",
    srcs = ["builtin_ops.cc"],
    hdrs = ["builtin_ops.h"],
    implementation_deps = [
        "//operators/cuda",
        "//operators/elementwise",
        "//operators/loss",
        "//operators/matmul",
        "//operators/optimizers",
        "//operators/reduce",
        "//operators/sequence",
        "//operators/shape",
        "//operators/softmax",
        "//operators/sparse",
        "//operators/window",
    ],
    visibility = ["//:__subpackages__"],
    deps = ["//framework/core"],
)

weft_library(
    name = "host_device",
    hdrs = ["host_device.h"],
    visibility = ["//operators:__subpackages__"],
)
