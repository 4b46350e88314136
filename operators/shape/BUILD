load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//operators:__subpackages__"])

weft_library(
    name = "shape",
    srcs = [
        "constant_ops.cc",
        "movement_ops.cc",
        "view_ops.cc",
    ],
    hdrs = ["shape_ops.h"],
    implementation_deps = [
        "//operators/common",
        "//operators/sparse",
    ],
    deps = ["//framework/core"],
)
