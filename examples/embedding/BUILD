load("@rules_cc//cc:defs.bzl", "cc_test")

# A test, so that `bazel test` runs it; `bazel run` shows what it prints.
cc_test(
    name = "embedding",
    size = "small",
    srcs = ["embedding.cc"],
    copts = ["-std=c++20"],
    deps = ["//:weft"],
)
