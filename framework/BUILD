load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "parallel_executor",
    srcs = [
        "executor_setup.cc",
        "executor_setup.h",
        "parallel_executor.cc",
    ],
    hdrs = ["parallel_executor.h"],
    implementation_deps = [
        ":step_queue",
        "//details",
        "//platform:backends",
    ],
    visibility = [
        "//:__pkg__",
        "//framework/c_api:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//framework/core",
        "//framework/core:reports",
        "//operators",
        "//platform:base",
        "//platform:communicator",
        "//platform:device",
        "//platform:process_group",
        "//platform:thread_pool",
    ],
)

weft_library(
    name = "verify",
    srcs = ["verify.cc"],
    hdrs = ["verify.h"],
    implementation_deps = ["//framework/core"],
    visibility = [
        "//:__pkg__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [":parallel_executor"],
)

weft_library(
    name = "dlpack",
    srcs = ["dlpack.cc"],
    hdrs = ["dlpack.h"],
    implementation_deps = ["@weft_deps//:dlpack"],
    visibility = ["//:__subpackages__"],
    deps = ["//framework/core"],
)

weft_library(
    name = "step_queue",
    srcs = ["step_queue.cc"],
    hdrs = ["step_queue.h"],
    visibility = ["//tests/embedding:__pkg__"],
    deps = ["//framework/core"],
)
