workspace(name = "weft")

load("//tools/build:repositories.bzl", "onnx_tests_repository", "peers_repository", "python_repository")
load("//tools/build:workspace.bzl", "weft_repositories", "weft_toolchain")

weft_toolchain()

weft_repositories()

onnx_tests_repository(name = "weft_onnx_tests")

peers_repository(name = "weft_peers")

python_repository(name = "weft_python")
