load("//tools/build:rules.bzl", "weft_test")

weft_test(
    name = "planner_test",
    srcs = ["planner_test.cc"],
    deps = [
        "//details",
        "//framework:parallel_executor",
        "//framework/io:text_format",
        "//tests/support",
    ],
)
