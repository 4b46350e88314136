load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "training",
    srcs = [
        "gradients.cc",
        "loss.cc",
        "optimizer.cc",
        "parameters.cc",
        "training.cc",
    ],
    hdrs = [
        "gradients.h",
        "loss.h",
        "optimizer.h",
        "parameters.h",
        "training.h",
    ],
    visibility = [
        "//:__pkg__",
        "//examples:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//framework/core",
        "//platform:base",
    ],
)
