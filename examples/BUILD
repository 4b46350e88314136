load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tests/tools:script_test.bzl", "script_test")

cc_library(
    name = "tiny",
    hdrs = ["framework/tiny.h"],
    deps = ["//:weft"],
)

# Each checks its own result, and is a test so that `bazel test` runs it.
# `bazel run` shows what it prints.
[
    cc_test(
        name = name + "_example",
        size = "small",
        srcs = glob([name + "/*.cc"]),
        copts = ["-std=c++20"],
        deps = [":tiny" if name == "framework" else "//:weft"],
    )
    for name in [
        "minimal",
        "framework",
        "own_backward",
        "model_parallel",
    ]
]

cc_test(
    name = "c_example",
    size = "small",
    srcs = ["c/minimal.c"],
    copts = [
        "-xc",
        "-std=c99",
        "-pedantic-errors",
    ],
    deps = ["//:weft"],
)

script_test(
    name = "python_example",
    size = "small",
    args = [
        "$(rootpath @weft_python//:python)",
        "$(rootpath //:libweft.so.0)",
    ],
    data = glob(["python/*.py"]) + [
        "//:libweft.so.0",
        "@weft_python//:python",
    ],
    script = "python/test.sh",
)
