load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = [
    "//framework:__pkg__",
    "//tests:__subpackages__",
    "//tools/bench:__pkg__",
])

weft_library(
    name = "details",
    srcs = glob([
        "*.cc",
        "handles/*.cc",
        "passes/*.cc",
        "processes/*.cc",
    ]),
    hdrs = glob([
        "*.h",
        "handles/*.h",
        "passes/*.h",
        "processes/*.h",
    ]),
    implementation_deps = [
        "//framework/core:shortcuts",
        "//platform:abortable_stream",
        "//platform:backends",
        "//platform:memory_limit",
        "//platform:trace",
        "//platform:tuning",
        "//platform/cpu:host_memory",
        "@weft_deps//:glog",
    ],
    deps = [
        "//details/scheduler",
        "//framework/core",
        "//framework/core:fusion",
        "//framework/core:reports",
        "//platform:communicator",
        "//platform:compressor",
        "//platform:device",
        "//platform:process_group",
        "//platform:thread_pool",
    ],
)
