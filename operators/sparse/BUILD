load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//operators:__subpackages__"])

weft_library(
    name = "sparse",
    srcs = [
        "sparse_ops.cc",
        "sparse_rules.cc",
    ],
    hdrs = [
        "sparse_ops.h",
        "sparse_rules.h",
    ],
    copts = ["-fopenmp-simd"],
    implementation_deps = [
        "//operators/common",
        "//operators/common:vector_math",
        "//operators/elementwise:functors",
        "//operators/optimizers:updates",
    ],
    deps = ["//framework/core"],
)
