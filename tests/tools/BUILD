load("//tools/build:rules.bzl", "weft_library", "weft_test")
load(":script_test.bzl", "script_test")

weft_library(
    name = "command_fixture",
    testonly = True,
    srcs = ["command_fixture.cc"],
    hdrs = ["command_fixture.h"],
    data = ["//tools:weft"],
    deps = [
        "//framework/core",
        "//framework/io:tensor_files",
        "//tests/support",
        "@weft_deps//:json",
    ],
)

weft_test(
    name = "cluster_test",
    size = "medium",
    srcs = [
        "cluster_profile_test.cc",
        "cluster_test.cc",
    ],
    data = [
        "//tests/fixtures",
        "//tests/fixtures/exports",
    ],
    tags = ["mpi"],
    deps = [
        ":command_fixture",
        "//framework/io",
        "//platform:thread_pool",
        "//tests/support:mpiexec",
    ],
)

weft_test(
    name = "command_test",
    size = "medium",
    srcs = [
        "checkpoint_test.cc",
        "exports_test.cc",
        "inspect_test.cc",
        "plan_dot_test.cc",
        "profile_test.cc",
        "run_test.cc",
        "train_test.cc",
        "verify_test.cc",
        "whatif_test.cc",
    ],
    data = [
        "//docs:ops.md",
        "//tests/fixtures/exports",
    ],
    deps = [
        ":command_fixture",
        "//framework:verify",
        "//framework/core",
        "//framework/core:shortcuts",
        "//framework/io",
        "//framework/io:profile_file",
        "//operators",
        "//platform:base",
        "//tests/framework/training:fixture_training",
        "//tests/support",
        "//tests/tools/profile:made_up",
        "@weft_deps//:json",
    ],
)

weft_test(
    name = "real_files_test",
    srcs = ["real_files_test.cc"],
    data = ["//tests/fixtures"],
    deps = [
        ":command_fixture",
        "//tests/framework/io:file_bytes",
        "@weft_deps//:onnx",
    ],
)

script_test(
    name = "gpu_bundle_test",
    size = "small",
    data = ["//tools/gpu_bundle:run"],
    script = "gpu_bundle_test.sh",
)
