load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//platform:__subpackages__"])

weft_library(
    name = "host_memory",
    srcs = [
        "combine.cc",
        "host_allocator.cc",
        "host_stream.cc",
        "short_floats.cc",
    ],
    hdrs = [
        "combine.h",
        "host_allocator.h",
        "host_stream.h",
        "short_floats.h",
    ],
    implementation_deps = ["//platform:memory_limit"],
    visibility = [
        "//details:__pkg__",
        "//platform:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//platform:base",
        "//platform:collective",
        "//platform:device",
    ],
)

weft_library(
    name = "cpu",
    srcs = [
        "communicator.cc",
        "device.cc",
    ],
    hdrs = ["backend.h"],
    implementation_deps = [
        ":host_memory",
        "//platform:base",
        "//platform:collective",
        "//platform:tuning",
    ],
    deps = [
        "//platform:communicator",
        "//platform:device",
        "//platform:thread_pool",
    ],
)
