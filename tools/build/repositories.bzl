"""Repository rules that present the conda-forge environments to Bazel."""

_ENVIRONMENT_VARIABLES = ["HOME", "WEFT_CACHE", "XDG_CACHE_HOME"]
_TRIPLE = "x86_64-conda-linux-gnu"

def _environment(ctx, name):
    """Returns the path of an environment, after installing it if need be."""
    script = ctx.path(Label(":environment.sh"))
    ctx.watch(script)
    ctx.watch(Label(":environments/%s.yml" % name))
    ctx.report_progress("Installing the %s environment" % name)
    result = ctx.execute(
        ["bash", "-c", 'source "$1" && environment "$2"', "bash", script, name],
        timeout = 3600,
    )
    if result.return_code != 0:
        fail(result.stderr)
    prefix = ctx.path(result.stdout.strip())
    ctx.watch(prefix.get_child(".complete"))

    # Actions reach an environment by its absolute path, so Bazel does not see
    # what they read there. This list is the input that stands for it.
    packages = prefix.get_child("conda-meta").readdir()
    ctx.file("packages.txt", "\n".join(sorted([p.basename for p in packages])))
    return prefix

def _files_repository(ctx):
    ctx.file("BUILD")
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

files_repository = repository_rule(
    doc = "A repository that holds the given files, by path.",
    implementation = _files_repository,
    attrs = {"files": attr.string_dict()},
)

# Replacements in third-party headers, by header.
_PATCHES = {
    # Under a sanitizer, Abseil and protobuf would lay out their classes
    # otherwise than the prebuilt libraries do.
    "include/absl/base/config.h": {
        "#define ABSL_HAVE_ADDRESS_SANITIZER 1": "",
        "#define ABSL_HAVE_THREAD_SANITIZER 1": "",
    },
    # With BMI2 enabled, Abseil includes a header that g++ keeps to itself.
    "include/absl/container/internal/raw_hash_set.h": {
        "<bmi2intrin.h>": "<immintrin.h>",
    },
}

def _mirror_headers(ctx, prefix):
    """Makes include/ out of patched copies and links to everything else."""
    folders = {}
    for header in _PATCHES:
        parts = header.split("/")
        for depth in range(1, len(parts)):
            folders["/".join(parts[:depth])] = True
    for folder in folders:
        for entry in prefix.get_child(folder).readdir():
            path = folder + "/" + entry.basename
            if path in _PATCHES:
                ctx.template(path, entry, _PATCHES[path], executable = False)
            elif path not in folders:
                ctx.symlink(entry, path)

def _libraries_repository(ctx):
    prefix = _environment(ctx, "libraries")
    _mirror_headers(ctx, prefix)
    abseil = sorted([
        "-l" + file.basename.removeprefix("lib").removesuffix(".so")
        for file in prefix.get_child("lib").readdir()
        if file.basename.startswith("libabsl_") and file.basename.endswith(".so")
    ])
    ctx.template("BUILD", Label(":libraries.BUILD"), {
        "%{abseil}": " ".join(abseil),
        "%{prefix}": str(prefix),
    })

libraries_repository = repository_rule(
    doc = "The third-party libraries, one target each.",
    implementation = _libraries_repository,
    environ = _ENVIRONMENT_VARIABLES,
)

def _peers_repository(ctx):
    prefix = _environment(ctx, "peers")
    for entry in prefix.get_child("include").readdir():
        if entry.basename.startswith(("oneapi", "taskflow")):
            ctx.symlink(entry, "include/" + entry.basename)
    ctx.template("BUILD", Label(":peers.BUILD"), {"%{prefix}": str(prefix)})

peers_repository = repository_rule(
    doc = "The libraries that the benchmarks compare weft with.",
    implementation = _peers_repository,
    environ = _ENVIRONMENT_VARIABLES,
)

_ONNX_TESTS_BUILD = """
cc_library(
    name = "data",
    hdrs = ["onnx_test_data.h"],
    includes = ["."],
    visibility = ["//visibility:public"],
)
"""

def _onnx_tests_repository(ctx):
    # As runfiles, their thousands of files would take longer to link than to run.
    folder = "%s/lib/python3.12/site-packages/onnx/backend/test/data" % _environment(ctx, "onnx_tests")
    ctx.file("onnx_test_data.h", '#define WEFT_ONNX_TEST_DATA "%s"\n' % folder)
    ctx.file("BUILD", _ONNX_TESTS_BUILD)

onnx_tests_repository = repository_rule(
    doc = "A header that says where ONNX's own test cases are.",
    implementation = _onnx_tests_repository,
    environ = _ENVIRONMENT_VARIABLES,
)

def _python_repository(ctx):
    ctx.symlink(_environment(ctx, "python").get_child("bin/python"), "python")
    ctx.file("BUILD", 'exports_files(["python"])\n')

python_repository = repository_rule(
    doc = "A Python that has NumPy.",
    implementation = _python_repository,
    environ = _ENVIRONMENT_VARIABLES,
)

def _toolchain_repository(ctx):
    ctx.template("BUILD", Label(":toolchain.BUILD"), {
        "%{prefix}": str(_environment(ctx, "libraries")),
        "%{toolchain.bzl}": str(Label(":toolchain.bzl")),
        "%{triple}": _TRIPLE,
    })

toolchain_repository = repository_rule(
    doc = "The pinned g++ as a C++ toolchain.",
    implementation = _toolchain_repository,
    environ = _ENVIRONMENT_VARIABLES,
)

_LINT_BUILD = """
exports_files(["clang-tidy.yml", "packages.txt"])

cc_library(
    name = "libfuzzer",
    linkopts = ["%s/lib/linux/libclang_rt.fuzzer-x86_64.a"],
    visibility = ["//visibility:public"],
)
"""

def _lint_repository(ctx):
    compiler = _environment(ctx, "libraries")
    prefix = _environment(ctx, "lint")
    ctx.symlink(ctx.workspace_root.get_child(".clang-tidy"), "clang-tidy.yml")
    ctx.file("BUILD", _LINT_BUILD % prefix.get_child("lib/clang").readdir()[0])
    ctx.file("defs.bzl", "CLANG_TIDY = %r\nCLANG_FLAGS = %r\n" % (
        "%s/bin/clang-tidy" % prefix,
        [
            "--gcc-toolchain=%s" % compiler,
            "--sysroot=%s/%s/sysroot" % (compiler, _TRIPLE),
            "--target=%s" % _TRIPLE,
        ],
    ))

lint_repository = repository_rule(
    doc = "Where clang-tidy is, the flags that give it g++'s headers, and libFuzzer.",
    implementation = _lint_repository,
    environ = _ENVIRONMENT_VARIABLES,
)
