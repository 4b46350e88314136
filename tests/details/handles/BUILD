load("//tools/build:rules.bzl", "weft_library", "weft_test")

weft_library(
    name = "handle_test",
    testonly = True,
    srcs = ["handle_test.cc"],
    hdrs = ["handle_test.h"],
    deps = [
        "//details",
        "//tests/support",
    ],
    alwayslink = True,
)

[
    weft_test(
        name = file.removesuffix(".cc"),
        srcs = [file],
        deps = [
            ":handle_test",
            "//details",
        ],
    )
    for file in glob(["*_op_handle_test.cc"])
]
