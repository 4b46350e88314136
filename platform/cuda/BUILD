load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "cuda",
    srcs = ["no_cuda.cc"],
    hdrs = ["backend.h"],
    visibility = [
        "//platform:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//platform:device"],
)
