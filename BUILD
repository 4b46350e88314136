load("//tools/build:rules.bzl", "weft_library")

# The library that embedders depend on.
weft_library(
    name = "weft",
    hdrs = ["weft.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//framework:parallel_executor",
        "//framework:verify",
        "//framework/core",
        "//framework/core:reports",
        "//framework/io",
        "//framework/io:profile_file",
        "//framework/io:profile_merge",
        "//framework/training",
        "//operators",
        "//platform:backends",
        "//platform:base",
        "//platform:communicator",
        "//platform:device",
        "//platform:process_group",
        "//platform:thread_pool",
        "//platform:version",
        "//platform/mpi",
    ],
)
