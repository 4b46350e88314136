load("//tools/build:rules.bzl", "REQUIRES_CUDA", "if_cuda", "weft_binary", "weft_library", "weft_test")

# What can be checked without a GPU. Any that the machine has are hidden.
weft_test(
    name = "host_test",
    srcs = [
        "geometry_test.cc",
        "no_gpu_test.cc",
    ] + if_cuda(["toolkit_test.cc"]),
    env = {"CUDA_VISIBLE_DEVICES": ""},
    deps = [
        "//framework:parallel_executor",
        "//operators/cuda:geometry",
        "//platform:backends",
        "//platform/cuda",
        "//tests/framework/training:fixture_training",
        "//tests/support",
    ] + if_cuda([
        "//platform/cuda:nccl",
        "//platform/cuda:stream",
    ]),
)

weft_library(
    name = "gpu_memory",
    testonly = True,
    hdrs = ["gpu_memory.h"],
    deps = [
        "//framework/core",
        "//platform:base",
        "//platform:device",
    ],
)

# Keeps NCCL on the loopback interface, and has it say what went wrong.
NCCL_ENVIRONMENT = {
    "NCCL_DEBUG": "WARN",
    "NCCL_RAS_ENABLE": "0",
    "NCCL_SOCKET_IFNAME": "lo",
}

weft_test(
    name = "platform_test",
    size = "medium",
    srcs = [
        "communicator_test.cc",
        "device_test.cc",
    ],
    env = NCCL_ENVIRONMENT,
    gpu = True,
    deps = [
        ":gpu_memory",
        "//platform/cuda",
        "//platform/cuda:stream",
        "//tests/platform:communicator_conformance",
        "//tests/support",
    ],
)

weft_test(
    name = "executor_test",
    size = "medium",
    srcs = [
        "kernels_test.cc",
        "training_test.cc",
    ],
    env = NCCL_ENVIRONMENT,
    gpu = True,
    deps = [
        "//framework:parallel_executor",
        "//platform/cuda",
        "//tests/framework/training:fixture_training",
        "//tests/support",
    ],
)

# All but the computation handle's, whose cases bring a CPU kernel.
weft_test(
    name = "handles_test",
    size = "medium",
    srcs = ["handle_places.cc"],
    env = NCCL_ENVIRONMENT,
    gpu = True,
    deps = [
        "//platform:backends",
        "//tests/details/handles:all_reduce_op_handle_cases",
        "//tests/details/handles:broadcast_op_handle_cases",
        "//tests/details/handles:fetch_op_handle_cases",
        "//tests/details/handles:fused_op_handle_cases",
        "//tests/details/handles:gather_op_handle_cases",
        "//tests/details/handles:handle_test",
        "//tests/details/handles:reduce_op_handle_cases",
        "//tests/details/handles:scatter_op_handle_cases",
    ],
)

weft_binary(
    name = "benchmark",
    testonly = True,
    srcs = ["benchmark.cc"],
    tags = ["gpu_benchmark"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":gpu_memory",
        "//framework:parallel_executor",
        "//framework/training",
        "//platform:backends",
        "//platform/cuda",
        "//tests/support",
        "@weft_deps//:benchmark",
    ],
)
