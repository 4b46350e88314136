load("//tools/build:rules.bzl", "REQUIRES_CUDA", "if_cuda", "weft_binary", "weft_cuda_library", "weft_double_test", "weft_library", "weft_test")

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
        "//operators/cuda:divisor",
        "//operators/cuda:elementwise_program",
        "//operators/cuda:geometry",
        "//platform:backends",
        "//platform/cuda",
        "//tests/framework/training:fixture_training",
        "//tests/support",
    ] + if_cuda([
        "//platform/cuda:dnn",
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

weft_library(
    name = "warnings",
    testonly = True,
    hdrs = ["warnings.h"],
    deps = ["@weft_deps//:glog"],
)

weft_library(
    name = "twin",
    testonly = True,
    srcs = ["twin.cc"],
    hdrs = ["twin.h"],
    deps = [
        ":gpu_memory",
        ":warnings",
        "//framework:parallel_executor",
        "//framework/core",
        "//platform/cuda",
        "//tests/operators:harness",
        "//tests/support",
    ],
)

weft_library(
    name = "one_gpu",
    testonly = True,
    hdrs = ["one_gpu.h"],
    deps = [
        ":gpu_memory",
        "//platform/cuda",
        "//platform/cuda:stream",
        "@weft_deps//:gtest",
    ],
)

weft_cuda_library(
    name = "probes",
    testonly = True,
    srcs = ["probes.cu"],
    hdrs = ["probes.h"],
    deps = ["//platform/cuda:stream"],
)

weft_double_test(
    name = "separation_test",
    srcs = ["separation_test.cc"],
    data = ["//tools:weft"],
    deps = [
        "//platform/cuda:stream",
        "//tests/support/gpu_double:machine",
    ],
)

weft_test(
    name = "language_test",
    srcs = ["language_test.cc"],
    double_deps = [
        "//tests/support/gpu_double:libraries",
        "//tests/support/gpu_double:machine",
    ],
    double_srcs = [
        "cublas_double_test.cc",
        "kernel_runner_test.cc",
    ],
    gpu = True,
    deps = [
        ":one_gpu",
        ":probes",
        "//tests/support",
    ],
)

weft_test(
    name = "kernels_test",
    size = "medium",
    srcs = [
        "kernels_test.cc",
        "matmul_test.cc",
    ],
    double_deps = [
        ":one_gpu",
        "//tests/support/gpu_double:kernel_runner",
    ],
    double_srcs = ["kernel_conduct_test.cc"],
    gpu = True,
    tags = ["gpu_kernels"],
    deps = [
        ":twin",
        "//tests/operators:harness",
        "//tests/support",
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
    srcs = ["device_test.cc"],
    double_deps = ["//tests/support/gpu_double:machine"],
    double_srcs = [
        "device_faults_test.cc",
        "runtime_double_test.cc",
    ],
    gpu = True,
    deps = [
        ":gpu_memory",
        "//platform/cuda",
        "//platform/cuda:stream",
        "//tests/support",
    ],
)

weft_double_test(
    name = "mistakes_test",
    srcs = ["mistakes_test.cc"],
    deps = [
        "//framework:parallel_executor",
        "//framework/io:text_format",
        "//platform/cuda:stream",
        "//tests/support",
        "//tests/support/gpu_double:machine",
    ],
)

weft_test(
    name = "communicator_test",
    size = "medium",
    srcs = ["communicator_test.cc"],
    double_deps = [
        "//platform:backends",
        "//platform/cuda:stream",
        "//tests/support:processes",
        "//tests/support/gpu_double:machine",
        "//tests/support/gpu_double:nccl",
    ],
    double_srcs = [
        "nccl_double_test.cc",
        "nccl_processes_test.cc",
    ],
    env = NCCL_ENVIRONMENT,
    gpu = True,
    deps = [
        ":gpu_memory",
        "//platform:tuning",
        "//platform/cuda",
        "//platform/cuda:nccl",
        "//tests/platform:communicator_conformance",
        "//tests/support",
        "//tests/support:gpus",
        "//tests/support:thread_group",
    ],
)

weft_library(
    name = "maybe_double",
    testonly = True,
    hdrs = ["maybe_double.h"],
)

weft_test(
    name = "runtime_rules_test",
    srcs = ["runtime_rules_test.cc"],
    gpu = True,
    deps = [
        ":gpu_memory",
        ":maybe_double",
        "//platform/cuda",
        "//platform/cuda:stream",
        "//tests/support",
    ],
)

weft_test(
    name = "bandwidth_test",
    size = "medium",
    srcs = ["bandwidth_test.cc"],
    gpu = True,
    tags = ["gpu_benchmark"],
    deps = [
        ":gpu_memory",
        ":maybe_double",
        "//framework/core",
        "//framework/core:fusion",
        "//platform:base",
        "//platform/cuda",
        "//tests/operators:harness",
        "//tests/support",
    ],
)

weft_double_test(
    name = "communicator_faults_test",
    srcs = ["communicator_faults_test.cc"],
    deps = [
        ":gpu_memory",
        "//framework:parallel_executor",
        "//platform:backends",
        "//tests/support",
        "//tests/support/gpu_double:libraries",
        "//tests/support/gpu_double:machine",
        "//tests/support/gpu_double:nccl",
    ],
)

weft_double_test(
    name = "processes_test",
    size = "medium",
    srcs = ["processes_test.cc"],
    deps = [
        "//framework:parallel_executor",
        "//tests/framework/training:fixture_training",
        "//tests/support",
        "//tests/support:thread_group",
        "//tests/support/gpu_double:libraries",
        "//tests/support/gpu_double:machine",
        "//tests/support/gpu_double:nccl",
    ],
)

# Only tools/gpu_check runs this, as the double's GPUs are one process's.
weft_binary(
    name = "two_processes_test",
    testonly = True,
    srcs = ["two_processes_test.cc"],
    tags = ["gpu"],
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        ":gpu_memory",
        "//platform/cuda",
        "//tests/support",
        "//tests/support:thread_group",
        "@weft_deps//:gtest_main",
    ],
)

weft_test(
    name = "executor_test",
    size = "medium",
    srcs = ["replay_on_gpus.cc"],
    double_deps = [
        ":warnings",
        "//framework/core",
        "//framework/io:text_format",
        "//platform:backends",
        "//platform/cuda:stream",
        "//tests/framework/training:fixture_training",
        "//tests/support/gpu_double:machine",
    ],
    double_srcs = [
        "injected_faults_test.cc",
        "steady_step_test.cc",
    ],
    env = NCCL_ENVIRONMENT,
    gpu = True,
    tags = ["gpu_kernels"],
    deps = [
        "//framework:parallel_executor",
        "//tests/framework:replay_cases",
        "//tests/support",
    ],
)

weft_test(
    name = "workloads_test",
    size = "medium",
    srcs = ["workloads_test.cc"],
    env = NCCL_ENVIRONMENT,
    gpu = True,
    deps = [
        ":warnings",
        "//framework:parallel_executor",
        "//tests/framework/training:fixture_training",
        "//tests/support",
        "//tests/support:gpus",
    ],
)

weft_test(
    name = "trace_test",
    srcs = ["trace_test.cc"],
    # NVTX finds a tool only in its own program or shared library.
    linkstatic = True,
    target_compatible_with = REQUIRES_CUDA,
    deps = [
        "//framework:parallel_executor",
        "//framework/io:text_format",
        "//tests/support",
        "@weft_cuda//:headers",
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
        ":maybe_double",
        "//tests/details/handles:all_reduce_op_handle_cases",
        "//tests/details/handles:broadcast_op_handle_cases",
        "//tests/details/handles:fetch_op_handle_cases",
        "//tests/details/handles:fused_op_handle_cases",
        "//tests/details/handles:gather_op_handle_cases",
        "//tests/details/handles:handle_test",
        "//tests/details/handles:reduce_op_handle_cases",
        "//tests/details/handles:scatter_op_handle_cases",
        "//tests/support:gpus",
        "//tests/support:thread_group",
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

weft_test(
    name = "fusion_test",
    size = "medium",
    srcs = ["fusion_test.cc"],
    double_deps = ["//tests/support/gpu_double:machine"],
    double_srcs = ["fusion_launches_test.cc"],
    gpu = True,
    tags = ["gpu_kernels"],
    deps = [
        ":twin",
        "//framework:parallel_executor",
        "//framework/io:text_format",
        "//framework/training",
        "//operators/cuda:geometry",
        "//tests/operators:harness",
        "//tests/support",
    ],
)

weft_test(
    name = "teams_test",
    srcs = ["teams_test.cc"],
    copts = ["-O1"],
    deps = [
        "//operators/cuda:geometry",
        "//tests/support",
    ],
)

weft_test(
    name = "layers_test",
    size = "medium",
    srcs = [
        "layers_test.cc",
        "libraries_test.cc",
    ],
    double_deps = [
        ":warnings",
        "//tests/support/gpu_double:libraries",
        "//tests/support/gpu_double:machine",
    ],
    double_srcs = ["cudnn_test.cc"],
    gpu = True,
    tags = ["gpu_kernels"],
    deps = [
        ":twin",
        "//framework:parallel_executor",
        "//platform/cuda",
        "//platform/cuda:dnn",
        "//platform/cuda:stream",
        "//tests/operators:harness",
        "//tests/support",
    ],
)

weft_test(
    name = "movement_test",
    size = "medium",
    srcs = ["movement_test.cc"],
    gpu = True,
    tags = ["gpu_kernels"],
    deps = [
        ":twin",
        "//operators/cuda:extent",
        "//operators/cuda:source_map",
        "//tests/operators:harness",
        "//tests/support",
    ],
)

weft_test(
    name = "variables_test",
    size = "medium",
    srcs = ["variables_test.cc"],
    env = NCCL_ENVIRONMENT,
    gpu = True,
    deps = [
        "//framework:parallel_executor",
        "//framework/core",
        "//platform/cuda",
        "//tests/integration:variables_cases",
        "//tests/support",
    ],
)

weft_test(
    name = "embedding_test",
    size = "medium",
    srcs = ["embedding_test.cc"],
    gpu = True,
    deps = [
        "//platform:backends",
        "//platform/conformance",
        "//tests/embedding:plain_communicator",
        "//tests/integration:known_faults",
        "@weft_cuda//:runtime",
    ],
)
