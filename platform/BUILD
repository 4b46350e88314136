load("//tools/build:rules.bzl", "if_cuda", "weft_library")

package(default_visibility = ["//:__subpackages__"])

weft_library(
    name = "base",
    srcs = [
        "data_type.cc",
        "error.cc",
        "place.cc",
        "strings.cc",
    ],
    hdrs = [
        "data_type.h",
        "error.h",
        "function_ref.h",
        "limits.h",
        "place.h",
        "short_float.h",
        "sim_faults.h",
        "strings.h",
    ],
)

exports_files(["version.h"])

weft_library(
    name = "version",
    hdrs = ["version.h"],
)

# What a back end implements.
weft_library(
    name = "device",
    hdrs = [
        "allocator.h",
        "device.h",
        "stream.h",
    ],
    deps = [":base"],
)

# Apart, since no op needs it.
weft_library(
    name = "communicator",
    srcs = ["compression.cc"],
    hdrs = [
        "communicator.h",
        "compression.h",
    ],
    deps = [":device"],
)

weft_library(
    name = "process_group",
    srcs = ["process_group.cc"],
    hdrs = ["process_group.h"],
    implementation_deps = [":collective"],
    deps = [
        ":base",
        ":communicator",
    ],
)

weft_library(
    name = "tuning",
    hdrs = ["tuning.h"],
)

weft_library(
    name = "trace",
    srcs = ["trace.cc"],
    hdrs = ["trace.h"],
    implementation_deps = if_cuda(["@weft_cuda//:headers"]),
    linkopts = if_cuda(["-ldl"]),
)

weft_library(
    name = "cgroup",
    srcs = ["cgroup.cc"],
    hdrs = ["cgroup.h"],
    visibility = ["//tests/platform:__pkg__"],
)

weft_library(
    name = "memory_limit",
    srcs = ["memory_limit.cc"],
    hdrs = ["memory_limit.h"],
    implementation_deps = [
        ":base",
        ":cgroup",
    ],
)

# The inside of the thread pool, which kernels do not see.
weft_library(
    name = "workers",
    srcs = [
        "borrowed_threads.cc",
        "wait.cc",
        "workers.cc",
    ],
    hdrs = [
        "borrowed_threads.h",
        "wait.h",
        "workers.h",
    ],
    implementation_deps = [":tuning"],
    linkopts = ["-pthread"],
    visibility = ["//details/scheduler:__pkg__"],
    deps = [":base"],
)

weft_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = ["thread_pool.h"],
    implementation_deps = [
        ":cgroup",
        ":workers",
    ],
    deps = [":base"],
)

weft_library(
    name = "collective",
    srcs = ["collective.cc"],
    hdrs = ["collective.h"],
    visibility = ["//platform:__subpackages__"],
    deps = [
        ":base",
        ":communicator",
    ],
)

weft_library(
    name = "side_streams",
    srcs = ["side_streams.cc"],
    hdrs = ["side_streams.h"],
    visibility = ["//platform:__subpackages__"],
    deps = [
        ":base",
        ":device",
    ],
)

weft_library(
    name = "copy_communicator",
    srcs = ["copy_communicator.cc"],
    hdrs = ["copy_communicator.h"],
    implementation_deps = [
        ":base",
        ":collective",
        ":side_streams",
        ":tuning",
    ],
    visibility = [
        "//platform/cuda:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":communicator",
        ":device",
    ],
)

weft_library(
    name = "compressor",
    srcs = ["compressor.cc"],
    hdrs = ["compressor.h"],
    implementation_deps = ["//platform/cpu:host_memory"],
    deps = [":communicator"],
)

weft_library(
    name = "abortable_stream",
    hdrs = ["abortable_stream.h"],
    deps = [":device"],
)

weft_library(
    name = "two_level_communicator",
    srcs = [
        "route.cc",
        "route.h",
        "two_level_communicator.cc",
    ],
    hdrs = ["two_level_communicator.h"],
    implementation_deps = [
        ":abortable_stream",
        ":base",
        ":collective",
        ":compressor",
        "//platform/cpu:host_memory",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":communicator",
        ":device",
        ":process_group",
    ],
)

weft_library(
    name = "backends",
    srcs = [
        "backends.cc",
        "foreign_allocator.cc",
        "foreign_allocator.h",
    ],
    hdrs = [
        "backends.h",
        "gpu_stream.h",
    ],
    implementation_deps = [
        ":copy_communicator",
        ":two_level_communicator",
        "//platform/cpu",
        "//platform/cuda",
        "//platform/sim",
    ],
    deps = [
        ":base",
        ":communicator",
        ":device",
        ":process_group",
        ":thread_pool",
    ],
)
