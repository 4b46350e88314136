load("//tools/build:rules.bzl", "weft_test")

weft_test(
    name = "parallel_executor_test",
    srcs = ["parallel_executor_test.cc"],
    tags = ["engine"],
    deps = [
        "//framework:parallel_executor",
        "//framework/io:text_format",
        "//tests/support",
    ],
)
