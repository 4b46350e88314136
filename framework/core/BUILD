load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "core",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//:__pkg__",
        "//details:__subpackages__",
        "//framework:__subpackages__",
        "//operators:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//platform:base",
        "//platform:device",
        "//platform:thread_pool",
    ],
)
