workspace(name = "weft")

load("//tools/build:repositories.bzl", "peers_repository")
load("//tools/build:workspace.bzl", "weft_repositories", "weft_toolchain")

weft_toolchain()

weft_repositories()

peers_repository(name = "weft_peers")
