load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//operators:__subpackages__"])

weft_library(
    name = "matmul",
    srcs = [
        "matmul_kernel.cc",
        "matmul_kernel.h",
        "matmul_ops.cc",
    ],
    hdrs = ["matmul_ops.h"],
    copts = ["-fopenmp-simd"],
    implementation_deps = [
        ":matmul_sizes",
        "//operators/common",
        "//operators/common:onednn",
        "//operators/elementwise:functors",
    ],
    deps = ["//framework/core"],
)

weft_library(
    name = "matmul_sizes",
    srcs = ["matmul_sizes.cc"],
    hdrs = ["matmul_sizes.h"],
    implementation_deps = ["//operators/common"],
    deps = ["//framework/core"],
)
