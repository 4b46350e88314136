load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "conformance",
    srcs = glob(["check_*.cc"]),
    hdrs = ["conformance.h"],
    implementation_deps = [
        ":communicator_rules",
        "//platform:backends",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//platform:base",
        "//platform:communicator",
        "//platform:device",
        "//platform:process_group",
        "//platform:thread_pool",
    ],
)

weft_library(
    name = "communicator_rules",
    srcs = [
        "communicator_rules.cc",
        "trial.cc",
        "trial.h",
    ],
    hdrs = ["communicator_rules.h"],
    implementation_deps = ["//platform:tuning"],
    visibility = ["//tests/platform:__pkg__"],
    deps = [
        "//platform:communicator",
        "//platform:device",
        "//platform:process_group",
    ],
)
