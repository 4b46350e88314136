load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//tools:__pkg__"])

weft_library(
    name = "main",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["processor_check.cc"],
    ),
    # Vectorises the conversion of batches.
    copts = ["-fopenmp-simd"],
    deps = [
        "//framework:parallel_executor",
        "//framework:verify",
        "//framework/core",
        "//framework/io",
        "//framework/training",
        "//operators",
        "//platform:backends",
        "//platform:base",
        "//platform:thread_pool",
        "@weft_deps//:gflags",
        "@weft_deps//:json",
    ],
    alwayslink = True,
)

weft_library(
    name = "processor_check",
    srcs = ["processor_check.cc"],
    copts = ["-march=x86-64"],
    alwayslink = True,
)
