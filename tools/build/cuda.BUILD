# The BUILD file of @weft_cuda. Without a toolkit its libraries are empty.

load("@rules_cc//cc:defs.bzl", "cc_library")
load("%{cuda.bzl}", "cuda_flag")

package(default_visibility = ["//visibility:public"])

FOUND = "%{found}"

exports_files(["version.txt"])

cuda_flag(
    name = "toolkit_found",
    build_setting_default = FOUND != "nothing",
)

cuda_flag(
    name = "gpu_found",
    build_setting_default = FOUND == "gpu",
)

# The runtime's, cuBLAS's and NCCL's. The last two are loaded at first need.
cc_library(
    name = "headers",
    hdrs = glob(
        ["include/**"],
        allow_empty = True,
    ),
    includes = ["include"],
)

# Static, so that a binary starts on a machine with neither toolkit nor driver.
cc_library(
    name = "runtime",
    srcs = glob(
        ["lib/*.a"],
        allow_empty = True,
    ),
    linkopts = [
        "-ldl",
        "-lpthread",
        "-lrt",
    ],
    deps = [":headers"],
)
