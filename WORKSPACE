workspace(name = "weft")

load("//tools/build:workspace.bzl", "weft_repositories", "weft_toolchain")

weft_toolchain()

weft_repositories()
