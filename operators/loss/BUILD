load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//operators:__subpackages__"])

weft_library(
    name = "loss",
    srcs = ["loss_ops.cc"],
    hdrs = ["loss_ops.h"],
    implementation_deps = [
        ":labels",
        "//operators/common",
    ],
    deps = ["//framework/core"],
)

weft_library(
    name = "labels",
    hdrs = ["labels.h"],
    deps = [
        "//framework/core",
        "//platform:base",
    ],
)
