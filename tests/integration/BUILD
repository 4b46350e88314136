load("//tests/support:mpi_test.bzl", "weft_mpi_test")
load("//tools/build:rules.bzl", "weft_library", "weft_test")

weft_test(
    name = "follows_pytorch_test",
    size = "large",
    srcs = ["follows_pytorch_test.cc"],
    deps = [
        "//framework:parallel_executor",
        "//tests/framework/training:fixture_training",
        "//tests/support",
    ],
)

weft_library(
    name = "random_programs",
    testonly = True,
    srcs = [
        "program_generator.cc",
        "program_generator.h",
        "random_programs.cc",
    ],
    hdrs = ["random_programs.h"],
    deps = [
        "//framework:parallel_executor",
        "//framework/core",
        "//framework/io:text_format",
        "//platform:process_group",
        "//tests/support",
    ],
)

weft_test(
    name = "random_programs_test",
    size = "medium",
    srcs = ["random_programs_test.cc"],
    tags = ["engine"],
    deps = [":random_programs"],
)

weft_library(
    name = "random_networks",
    testonly = True,
    srcs = ["random_networks.cc"],
    deps = [
        "//framework:parallel_executor",
        "//framework/core",
        "//tests/support",
    ],
    alwayslink = True,
)

# Once with the widest vectors that the processor has, and once with AVX2.
[
    weft_test(
        name = name,
        size = "medium",
        env = {"ONEDNN_MAX_CPU_ISA": isa},
        deps = [":random_networks"],
    )
    for name, isa in [
        ("random_networks_test", "ALL"),
        ("random_networks_avx2_test", "AVX2"),
    ]
]

# A library, so that the GPU tests can run these cases too.
weft_library(
    name = "variables_cases",
    testonly = True,
    srcs = ["variables_cases.cc"],
    hdrs = ["variables_cases.h"],
    visibility = ["//tests/cuda:__pkg__"],
    deps = [
        "//framework:parallel_executor",
        "//framework/core",
        "//framework/io:text_format",
        "//framework/training",
        "//tests/support",
    ],
    alwayslink = True,
)

weft_test(
    name = "variables_test",
    srcs = ["variables_test.cc"],
    tags = ["engine"],
    deps = [
        ":variables_cases",
        "//framework:parallel_executor",
        "//framework/core",
        "//framework/training",
        "//tests/support",
    ],
)

weft_library(
    name = "known_faults",
    testonly = True,
    hdrs = ["known_faults.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//framework:parallel_executor",
        "//framework/core",
        "//framework/io:text_format",
        "//framework/training",
        "//tests/support",
        "//tests/support:sanitizer",
    ],
)

weft_test(
    name = "known_faults_test",
    size = "large",
    srcs = [
        "known_faults_answers.cc",
        "known_faults_failures.cc",
        "known_faults_resources.cc",
    ],
    tags = ["engine"],
    deps = [":known_faults"],
)

weft_test(
    name = "compression_test",
    srcs = ["compression_test.cc"],
    tags = ["engine"],
    deps = [
        "//framework:parallel_executor",
        "//framework/io:tensor_files",
        "//framework/training",
        "//platform:backends",
        "//tests/support",
        "//tests/support:thread_group",
    ],
)

# For threads that stand for processes, and for real ones.
weft_library(
    name = "processes_cases",
    testonly = True,
    srcs = [
        "processes_answers.cc",
        "processes_failures.cc",
    ],
    hdrs = [
        "known_faults.h",
        "processes_test.h",
    ],
    deps = [
        ":random_programs",
        "//framework:parallel_executor",
        "//framework/core",
        "//framework/io:text_format",
        "//framework/training",
        "//tests/support",
        "//tests/support:processes",
        "//tests/support:sanitizer",
    ],
    alwayslink = True,
)

weft_test(
    name = "processes_test",
    size = "medium",
    srcs = ["processes_on_threads.cc"],
    tags = ["engine"],
    deps = [
        ":processes_cases",
        "//tests/support:thread_group",
    ],
)

weft_mpi_test(
    name = "processes_mpi_test",
    size = "medium",
    processes = [3],
    deps = [":processes_cases"],
)
