# The BUILD file of @weft_deps. Libraries are shared, and stay in the
# environment: binaries find them there through their rpath.

load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "prefix",
    includes = ["include"],
    linkopts = [
        "-L%{prefix}/lib",
        "-Wl,-rpath,%{prefix}/lib",
    ],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "benchmark",
    hdrs = glob(["include/benchmark/**"]),
    linkopts = ["-lbenchmark"],
    deps = [":prefix"],
)

cc_library(
    name = "dlpack",
    hdrs = ["include/dlpack/dlpack.h"],
    includes = ["include"],
)

cc_library(
    name = "eigen",
    hdrs = glob(["include/eigen3/**"]),
    includes = ["include/eigen3"],
)

cc_library(
    name = "gflags",
    hdrs = glob(["include/gflags/**"]),
    linkopts = ["-lgflags"],
    deps = [":prefix"],
)

cc_library(
    name = "glog",
    hdrs = glob(["include/glog/**"]),
    defines = [
        "GLOG_USE_GFLAGS",
        "GLOG_USE_GLOG_EXPORT",
    ],
    linkopts = ["-lglog"],
    deps = [":gflags"],
)

cc_library(
    name = "gtest",
    hdrs = glob([
        "include/gmock/**",
        "include/gtest/**",
    ]),
    linkopts = [
        "-lgmock",
        "-lgtest",
    ],
    deps = [":prefix"],
)

cc_library(
    name = "gtest_main",
    linkopts = ["-lgmock_main"],
    deps = [":gtest"],
)

cc_library(
    name = "json",
    hdrs = glob(["include/nlohmann/**"]),
    deps = [":prefix"],
)

# MPI's standard ABI. weft loads the library when it needs it, and by default
# finds this environment's.
cc_library(
    name = "mpi_headers",
    hdrs = ["include/mpi_abi.h"],
    deps = [":prefix"],
)

cc_library(
    name = "mpi",
    linkopts = ["-lmpi_abi"],
    deps = [":mpi_headers"],
)

cc_library(
    name = "mpiexec",
    defines = [r'WEFT_MPIEXEC=\"%{prefix}/bin/mpiexec\"'],
)

cc_library(
    name = "onednn",
    hdrs = glob([
        "include/dnnl*",
        "include/oneapi/dnnl/**",
    ]),
    linkopts = ["-ldnnl"],
    deps = [":prefix"],
)

cc_library(
    name = "onnx",
    hdrs = glob([
        "include/absl/**",
        "include/google/protobuf/**",
        "include/onnx/**",
        "include/utf8_*.h",
    ]),
    defines = [
        "ONNX_ML=1",
        "ONNX_NAMESPACE=onnx",
    ],
    # Protobuf's inline functions call Abseil. The linker picks the libraries.
    linkopts = [
        "-lonnx",
        "-lonnx_proto",
        "-lprotobuf",
        "-Wl,--push-state,--as-needed %{abseil} -Wl,--pop-state",
    ],
    deps = [":prefix"],
)

cc_library(
    name = "zlib",
    hdrs = [
        "include/zconf.h",
        "include/zlib.h",
    ],
    linkopts = ["-lz"],
    deps = [":prefix"],
)
