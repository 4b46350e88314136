load("//tools/build:rules.bzl", "weft_library")

package(default_visibility = ["//tools:__pkg__"])

DATASET = [
    "conversion.cc",
    "conversion.h",
    "dataset.cc",
    "prefetcher.cc",
    "truncated_feeds.cc",
]

weft_library(
    name = "console",
    srcs = ["console.cc"],
    hdrs = ["console.h"],
    visibility = ["//tools/profile:__pkg__"],
    deps = ["//platform:base"],
)

weft_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    implementation_deps = [
        ":console",
        "//platform:base",
        "@weft_deps//:json",
    ],
)

weft_library(
    name = "step_log",
    srcs = ["step_log.cc"],
    hdrs = ["step_log.h"],
    implementation_deps = [
        ":console",
        ":json",
        "//platform:base",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
)

weft_library(
    name = "flags",
    srcs = [
        "flags.cc",
        "names.cc",
    ],
    hdrs = [
        "flags.h",
        "names.h",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//framework/core",
        "@weft_deps//:gflags",
    ],
)

weft_library(
    name = "dataset",
    srcs = DATASET,
    hdrs = ["dataset.h"],
    # Vectorises the conversion of batches.
    copts = ["-fopenmp-simd"],
    visibility = ["//tests/framework/io:__pkg__"],
    deps = [
        "//framework/core",
        "//framework/io:tensor_files",
    ],
)

weft_library(
    name = "main",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = DATASET + [
            "console.cc",
            "console.h",
            "dataset.h",
            "flags.*",
            "json.*",
            "names.*",
            "processor_check.cc",
            "step_log.*",
        ],
    ),
    deps = [
        ":console",
        ":dataset",
        ":flags",
        ":json",
        ":step_log",
        "//framework:parallel_executor",
        "//framework:verify",
        "//framework/core",
        "//framework/core:reports",
        "//framework/io",
        "//framework/io:profile_file",
        "//framework/io:profile_merge",
        "//framework/training",
        "//operators",
        "//platform:backends",
        "//platform:base",
        "//platform:communicator",
        "//platform:process_group",
        "//platform:thread_pool",
        "//platform:version",
        "//platform/mpi",
        "//tools/profile:analysis",
        "//tools/profile:page",
        "//tools/profile:text_report",
        "//tools/profile:whatif",
        "@weft_deps//:gflags",
        "@weft_deps//:json",
        "@weft_deps//:onnx",
    ],
    alwayslink = True,
)

weft_library(
    name = "processor_check",
    srcs = ["processor_check.cc"],
    copts = ["-march=x86-64"],
    alwayslink = True,
)
