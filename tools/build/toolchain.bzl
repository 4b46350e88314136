"""How Bazel calls the pinned g++, and the flags of each compilation mode."""

load("@bazel_tools//tools/build_defs/cc:action_names.bzl", "ACTION_NAMES")
load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path")

_COMPILE = [ACTION_NAMES.cpp_compile]
_LINK = [
    ACTION_NAMES.cpp_link_dynamic_library,
    ACTION_NAMES.cpp_link_executable,
]

def _flags(name, compile, link = [], enabled = False):
    return feature(
        name = name,
        enabled = enabled,
        flag_sets = [
            flag_set(actions = actions, flag_groups = [flag_group(flags = flags)])
            for actions, flags in [(_COMPILE, compile), (_LINK, link)]
            if flags
        ],
    )

def _sanitizer(name, sanitizers):
    return _flags(
        name,
        compile = [
            "-fsanitize=" + sanitizers,
            "-fno-sanitize-recover=all",
            "-fno-omit-frame-pointer",
            "-O1",
            "-g1",
            # Instrumented code gives g++ false alarms.
            "-Wno-error",
        ],
        link = ["-fsanitize=" + sanitizers],
    )

def _gcc_config(ctx):
    prefix = ctx.attr.prefix
    tools = {
        "ar": "ar",
        "cpp": "cpp",
        "gcc": "g++",
        "gcov": "gcov",
        "ld": "ld",
        "nm": "nm",
        "objcopy": "objcopy",
        "objdump": "objdump",
        "strip": "strip",
    }
    features = [
        _flags(
            "default_compile_flags",
            enabled = True,
            compile = [
                "-std=c++20",
                # Told that a toolchain supports PIC, Bazel compiles files both
                # ways. Here the one object file serves for both.
                "-fPIC",
                "-fno-semantic-interposition",
                "-ffunction-sections",
                "-fdata-sections",
                # Bazel must recognise the paths of the headers that were read.
                "-fno-canonical-system-headers",
            ],
            link = [
                "-B%s/bin" % prefix,
                "-fuse-ld=mold",
                "-pthread",
                "-Wl,--gc-sections",
                "-Wl,-z,relro,-z,now",
                # Unlike a runpath, an rpath comes before LD_LIBRARY_PATH, which
                # may hold an older libstdc++.
                "-Wl,--disable-new-dtags,-rpath,%s/lib" % prefix,
            ],
        ),
        _flags("opt", compile = ["-O2", "-DNDEBUG"]),
        _flags("dbg", compile = ["-O0", "-g", "-D_GLIBCXX_ASSERTIONS"]),
        _flags("fastbuild", compile = ["-D_GLIBCXX_ASSERTIONS"]),
        _sanitizer("asan", "address,undefined"),
        _sanitizer("tsan", "thread"),
        # Objects go to the linker as they are, without being archived first.
        feature(name = "supports_start_end_lib", enabled = True),
    ]
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.attr.triple,
        compiler = "gcc",
        target_cpu = "k8",
        target_libc = "glibc",
        target_system_name = ctx.attr.triple,
        features = features,
        cxx_builtin_include_directories = [prefix],
        tool_paths = [
            tool_path(name = name, path = "%s/bin/%s-%s" % (prefix, ctx.attr.triple, tool))
            for name, tool in tools.items()
        ],
    )

gcc_config = rule(
    implementation = _gcc_config,
    attrs = {
        "prefix": attr.string(doc = "The environment that holds the compiler."),
        "triple": attr.string(doc = "What the names of its programs start with."),
    },
    provides = [CcToolchainConfigInfo],
)
