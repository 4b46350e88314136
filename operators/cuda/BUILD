load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "cuda",
    srcs = ["no_cuda.cc"],
    hdrs = ["kernels.h"],
    visibility = ["//operators:__pkg__"],
    deps = ["//framework/core"],
)
