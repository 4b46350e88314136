# The BUILD file of @weft_toolchain.

load("@rules_cc//cc:defs.bzl", "cc_toolchain")
load("%{toolchain.bzl}", "gcc_config")

gcc_config(
    name = "config",
    prefix = "%{prefix}",
    triple = "%{triple}",
)

filegroup(
    name = "files",
    srcs = ["packages.txt"],
)

cc_toolchain(
    name = "gcc",
    all_files = ":files",
    compiler_files = ":files",
    dwp_files = ":files",
    linker_files = ":files",
    objcopy_files = ":files",
    strip_files = ":files",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
