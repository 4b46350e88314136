load("//tools/build:rules.bzl", "weft_binary", "weft_library")

# The library that embedders depend on.
weft_library(
    name = "weft",
    hdrs = ["weft.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//framework:dlpack",
        "//framework:parallel_executor",
        "//framework:verify",
        "//framework/c_api",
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
        "//platform/conformance",
        "//platform/mpi",
    ],
)

weft_library(
    name = "c_header",
    hdrs = ["c_api.h"],
    visibility = ["//framework/c_api:__pkg__"],
    deps = ["//platform:version"],
)

# The same as a shared library. Its number changes only if the C API's ABI does.
weft_binary(
    name = "libweft.so.0",
    additional_linker_inputs = ["//tools/packaging:libweft.lds"],
    linkopts = [
        "-Wl,-soname,libweft.so.0",
        "-Wl,--version-script=$(location //tools/packaging:libweft.lds)",
        "-Wl,--undefined-glob=*weft*",  # Nothing here refers to the API.
        "-Wl,--no-undefined",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [":weft"],
)
