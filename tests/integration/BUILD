load("//tools/build:rules.bzl", "weft_test")

weft_test(
    name = "follows_pytorch_test",
    size = "medium",
    srcs = ["follows_pytorch_test.cc"],
    deps = [
        "//framework:parallel_executor",
        "//tests/framework/training:fixture_training",
        "//tests/support",
    ],
)

weft_test(
    name = "random_programs_test",
    size = "medium",
    srcs = ["random_programs_test.cc"],
    deps = [
        "//framework:parallel_executor",
        "//framework/core",
        "//framework/io:text_format",
        "//tests/support",
    ],
)
