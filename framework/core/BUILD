load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "core",
    srcs = glob(
        ["*.cc"],
        exclude = ["profile*.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "fusion.h",
            "image_group.h",
            "op_form.h",
            "profile*.h",
            "reports.h",
            "shortcuts.h",
        ],
    ),
    implementation_deps = [
        ":op_form",
        "//platform:memory_limit",
    ],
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

# Apart, since only the core itself and the text parser need it.
weft_library(
    name = "op_form",
    hdrs = ["op_form.h"],
    visibility = ["//framework/io:__pkg__"],
)

# Apart, since only the planner and a few CUDA kernels need it.
weft_library(
    name = "fusion",
    hdrs = ["fusion.h"],
    visibility = [
        "//details:__subpackages__",
        "//operators:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":core",
        "//platform:device",
    ],
)

# Apart, since only the planner and the ops that have rules need it.
weft_library(
    name = "shortcuts",
    hdrs = [
        "image_group.h",
        "shortcuts.h",
    ],
    visibility = [
        "//details:__subpackages__",
        "//operators:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [":core"],
)

# Apart, since no op needs them.
weft_library(
    name = "reports",
    srcs = [
        "profile.cc",
        "profile_cursor.cc",
    ],
    hdrs = [
        "profile.h",
        "profile_cursor.h",
        "reports.h",
    ],
    visibility = [
        "//:__pkg__",
        "//details:__subpackages__",
        "//framework:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [":core"],
)
