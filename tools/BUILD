load("//tools/build:rules.bzl", "weft_binary")

weft_binary(
    name = "weft",
    visibility = ["//visibility:public"],
    deps = [
        "//tools/cli:main",
        "//tools/cli:processor_check",
    ],
)
