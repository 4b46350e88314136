load("//tools/build:rules.bzl", "weft_library", "weft_test")

exports_files(["data/profile_1.json"])

# A library, so that the GPU tests can run these cases too.
weft_library(
    name = "replay_cases",
    testonly = True,
    srcs = ["replay_test.cc"],
    hdrs = ["replay_test.h"],
    visibility = ["//tests/cuda:__pkg__"],
    deps = [
        "//framework:parallel_executor",
        "//framework/core",
        "//framework/io",
        "//framework/io:text_format",
        "//framework/training",
        "//tests/support",
        "//tests/support:gpus",
    ],
    alwayslink = True,
)

weft_test(
    name = "parallel_executor_test",
    srcs = [
        "parallel_executor_test.cc",
        "profile_file_test.cc",
        "recording_test.cc",
        "replay_on_sim.cc",
    ],
    data = ["data/profile_1.json"],
    tags = ["engine"],
    deps = [
        ":replay_cases",
        "//framework:parallel_executor",
        "//framework/io:profile_file",
        "//framework/io:text_format",
        "//framework/training",
        "//tests/framework/io:scratch",
        "//tests/support",
        "//tests/support:sanitizer",
        "@weft_deps//:json",
    ],
)
