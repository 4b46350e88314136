load("//tools/build:rules.bzl", "weft_library", "weft_test")

package(default_testonly = True)

weft_library(
    name = "plain_communicator",
    hdrs = ["plain_communicator.h"],
    visibility = ["//tests/cuda:__pkg__"],
    deps = ["//platform:communicator"],
)

weft_test(
    name = "embedding_test",
    size = "medium",
    srcs = [
        "c_api_test.cc",
        "concurrency_test.cc",
        "dlpack_test.cc",
        "loans_test.cc",
    ],
    tags = ["engine"],
    deps = [
        ":plain_communicator",
        "//:weft",
        "//framework:step_queue",
        "//platform/cpu:host_memory",
        "//tests/integration:known_faults",
        "//tests/support:thread_group",
        "@weft_deps//:dlpack",
    ],
)

# By itself, since it measures the whole process.
weft_test(
    name = "soak_test",
    size = "medium",
    srcs = ["soak_test.cc"],
    # Blocks in a thread's cache would count as in use.
    env = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"},
    deps = ["//tests/integration:known_faults"],
)
