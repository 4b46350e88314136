load("//tools/build:rules.bzl", "weft_test")

weft_test(
    name = "core_test",
    srcs = ["core_test.cc"],
    deps = [
        "//framework/core",
        "//operators",
        "//tests/support",
    ],
)
