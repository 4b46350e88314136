load("//tests/support:mpi_test.bzl", "weft_mpi_test")
load("//tools/build:rules.bzl", "weft_library", "weft_test")

package(default_testonly = True)

weft_library(
    name = "communicator_conformance",
    srcs = ["communicator_conformance.cc"],
    hdrs = ["communicator_conformance.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//platform:backends",
        "//platform/conformance:communicator_rules",
        "//tests/support:processes",
        "//tests/support:sanitizer",
        "@weft_deps//:gtest",
    ],
    # Nothing refers to its tests by name.
    alwayslink = True,
)

weft_test(
    name = "backends_test",
    srcs = [
        "backends_test.cc",
        "sim_test.cc",
    ],
    tags = ["engine"],
    deps = [
        ":communicator_conformance",
        ":two_level_tests",
        "//platform:backends",
        "//platform/cpu:host_memory",
        "//platform/sim:access_log",
        "//tests/support",
        "//tests/support:thread_group",
    ],
)

weft_library(
    name = "two_level_tests",
    srcs = ["two_level_communicator_test.cc"],
    deps = [
        ":communicator_conformance",
        "//platform:compressor",
        "//tests/support",
        "//tests/support:processes",
    ],
    alwayslink = True,
)

weft_mpi_test(
    name = "two_level_mpi_test",
    hosts = [
        1,
        2,
    ],
    processes = [3],
    deps = [":two_level_tests"],
)

weft_test(
    name = "thread_pool_test",
    srcs = ["thread_pool_test.cc"],
    tags = ["engine"],
    deps = [
        "//platform:cgroup",
        "//platform:thread_pool",
        "//tests/support",
    ],
)

weft_library(
    name = "process_group_cases",
    srcs = [
        "process_group_collectives_test.cc",
        "process_group_test.cc",
    ],
    deps = [
        "//platform:process_group",
        "//platform:tuning",
        "//tests/support",
        "//tests/support:processes",
    ],
    alwayslink = True,
)

weft_test(
    name = "process_group_test",
    tags = ["engine"],
    deps = [
        ":process_group_cases",
        "//tests/support:thread_group",
    ],
)

weft_mpi_test(
    name = "mpi_group_test",
    srcs = ["mpi_group_test.cc"],
    hosts = [
        1,
        2,
        3,
    ],
    processes = [3],
    deps = [
        ":process_group_cases",
        "//platform/mpi",
        "//tests/support",
        "@weft_deps//:mpi",
    ],
)

weft_test(
    name = "mpi_launch_test",
    srcs = ["mpi_launch_test.cc"],
    deps = ["//platform/mpi"],
)
