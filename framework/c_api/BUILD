load("//tools/build:rules.bzl", "weft_library")

weft_library(
    name = "c_api",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    implementation_deps = [
        "//framework:dlpack",
        "//framework:parallel_executor",
        "//framework/io",
        "//framework/training",
        "//operators",
        "@weft_deps//:dlpack",
    ],
    visibility = ["//:__pkg__"],
    deps = ["//:c_header"],
)
