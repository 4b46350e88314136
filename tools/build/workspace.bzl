"""What a WORKSPACE file calls to build weft: this one, or an embedder's."""

load(":cuda_repository.bzl", "cuda_repository")
load(":repositories.bzl", "files_repository", "libraries_repository", "lint_repository", "toolchain_repository")

def _native_rules(*names):
    return "".join([
        "def {0}(**kwargs):\n    native.{0}(**kwargs)\n".format(name)
        for name in names
    ])

def _empty_rules(*names):
    return "".join(["def %s(**_):\n    pass\n" % name for name in names])

# Bazel 7 downloads these rule sets even for plain C++, where it uses next to
# nothing of them. With stand-ins, conda-forge is the build's only source.
_STAND_INS = {
    "bazel_skylib": {"bzl_library.bzl": _empty_rules("bzl_library")},
    "rules_cc": {
        "cc/BUILD": "",
        "cc/defs.bzl": _native_rules(
            "cc_binary",
            "cc_import",
            "cc_library",
            "cc_test",
            "cc_toolchain",
            "cc_toolchain_suite",
        ),
    },
    "rules_license": {
        "rules/BUILD": "",
        "rules/license.bzl": _empty_rules("license"),
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": _empty_rules(
            "py_binary",
            "py_library",
            "py_runtime_pair",
            "py_test",
        ),
    },
}

def _unless_defined(repository_rule, name, **kwargs):
    if not native.existing_rule(name):
        repository_rule(name = name, **kwargs)

def weft_repositories():
    """Defines the repositories that weft's targets use, unless they exist."""
    for name, files in _STAND_INS.items():
        _unless_defined(files_repository, name, files = files)
    _unless_defined(libraries_repository, "weft_deps")
    _unless_defined(cuda_repository, "weft_cuda")
    _unless_defined(lint_repository, "weft_lint")

# buildifier: disable=unnamed-macro
def weft_toolchain():
    """Makes the pinned g++ the workspace's C++ compiler."""
    toolchain_repository(name = "weft_toolchain")
    native.register_toolchains("@weft_toolchain//:toolchain")
