load("//tools/build:rules.bzl", "if_cuda", "weft_cuda_library", "weft_library")

weft_library(
    name = "cuda",
    srcs = if_cuda(
        ["kernels.cc"],
        ["no_cuda.cc"],
    ),
    hdrs = ["kernels.h"],
    implementation_deps = if_cuda([":families"]),
    visibility = ["//operators:__pkg__"],
    deps = ["//framework/core"],
)

# How work is laid over threads. It needs no CUDA, so every build tests it.
weft_library(
    name = "geometry",
    srcs = [
        "teams.cc",
        "walk.cc",
    ],
    hdrs = [
        "teams.h",
        "walk.h",
    ],
    visibility = ["//tests/cuda:__pkg__"],
    deps = [
        "//framework/core",
        "//operators:host_device",
        "//operators/common",
        "//platform:base",
        "//platform/cuda:grid",
    ],
)

weft_cuda_library(
    name = "families",
    srcs = [
        "elementwise.cu",
        "families.cc",
        "matmul.cc",
        "reductions.cu",
        "training.cu",
    ],
    hdrs = ["families.h"],
    deps = [
        ":geometry",
        "//framework/core",
        "//operators/common",
        "//operators/elementwise:functors",
        "//operators/loss:labels",
        "//operators/matmul:matmul_sizes",
        "//operators/optimizers:updates",
        "//operators/reduce:summed_axes",
        "//platform:base",
        "//platform/cuda:stream",
    ],
)
