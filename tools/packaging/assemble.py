"""Makes the archive and the conda package of a finished build, for tools/package."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from dependencies import Environment, Package
from isolation import isolate

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TOOLS = Path(sys.executable).parent
BINARIES = {"bin/weft": "tools/weft", "lib/libweft.so.0": "libweft.so.0"}

NOTICE = """\
weft is under the licence in LICENSE. It includes the following, each under the licence
in the folder of its name. Libraries named libweft_* have had their file and symbols
renamed, and are otherwise unchanged. The source of each conda-forge package is named in
its recipe, which is part of that package.

"""


def version() -> str:
    return re.findall(
        r'WEFT_VERSION "(.+)"', (ROOT / "platform/version.h").read_text()
    )[0]


def copy(source: Path, target: Path) -> Path:
    """Follows links, and leaves the copy writable, which Bazel's outputs are not."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    target.chmod(0o755 if source.stat().st_mode & 0o100 else 0o644)
    return target


def fill(template: str, folder: Path, values: dict[str, str]) -> None:
    text = (HERE / template).read_text()
    for key, value in {"VERSION": version(), **values}.items():
        text = text.replace(f"@{key}@", value)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / template).write_text(text)


def tracked(*paths: str) -> list[str]:
    listing = subprocess.check_output(
        ["git", "-C", ROOT, "ls-files", "-z", *paths], text=True
    )
    return [file for file in listing.split("\0") if file and Path(file).name != "BUILD"]


def lay_out(tree: Path, built: Path, runtime: str) -> None:
    """Puts in all that is weft's own. `runtime` is the other libraries' folder."""
    for target, source in BINARIES.items():
        binary = copy(built / source, tree / target)
        rpath = f"$ORIGIN/../{runtime}"
        subprocess.check_call(
            [TOOLS / "patchelf", "--force-rpath", "--set-rpath", rpath, binary]
        )
    (tree / "lib/libweft.so").symlink_to("libweft.so.0")

    public = re.findall(r'#include "weft/(.+)"', (ROOT / "weft.h").read_text())
    for header in ["weft.h", "c_api.h", *public]:
        copy(ROOT / header, tree / "include/weft" / header)
    for file in tracked("README.md", "LICENSE", "docs", "examples"):
        copy(ROOT / file, tree / "share/weft" / file)
    for template, folder in [
        ("weft-config.cmake", "lib/cmake/weft"),
        ("weft-config-version.cmake", "lib/cmake/weft"),
        ("weft.pc", "lib/pkgconfig"),
    ]:
        fill(template, tree / folder, {"RUNTIME": runtime})


def add_licenses(tree: Path, packages: list[Package], toolkit: Path | None) -> None:
    folder = tree / "share/licenses/weft"
    copy(ROOT / "LICENSE", folder / "LICENSE")
    lines = []
    for package in packages:
        package.copy_licenses(folder)
        lines.append(
            f"{package.name} {package.version} {package.build}: {package.license}"
        )
        # GCC's packages have only the exception to it.
        if package.license.startswith("GPL-3.0"):
            copy(
                first(
                    Path("/usr/share"), "*licenses/**/GPL-3*", "licenses/gcc/COPYING3"
                ),
                folder / package.name / "COPYING3",
            )
    if toolkit:
        terms = first(
            toolkit,
            "EULA.txt",
            "LICENSE",
            "*/*cuda_runtime*/licenses/*",
            "/usr/share/doc/cuda-cudart*/copyright",
        )
        copy(terms, folder / "cuda/LICENSE")
        lines.append(
            "cuda, the CUDA runtime and CUB: NVIDIA's licence for the CUDA Toolkit"
        )
    (folder / "NOTICE").write_text(NOTICE + "\n".join(lines) + "\n")


def first(folder: Path, *patterns: str) -> Path:
    for pattern in patterns:
        start = Path("/") if pattern.startswith("/") else folder
        if found := sorted(start.glob(pattern.lstrip("/"))):
            return found[0]
    sys.exit(
        f"weft: cannot find a licence to ship: {' or '.join(patterns)} in {folder}"
    )


def gpu_pins(toolkit: Path | None) -> list[str]:
    """The versions of NVIDIA's libraries that this build would load."""
    pins = ["nccl >=2"]
    if toolkit:
        nvcc = subprocess.check_output([toolkit / "bin/nvcc", "--version"], text=True)
        major = re.findall(r"release (\d+)", nvcc)[0]
        pins += [f"cuda-version {major}.*", f"libcublas {major}.*"]
    return pins


def make_archive(
    work: Path, built: Path, environment: Environment, toolkit: Path | None
) -> Path:
    tree = work / f"weft-{version()}-linux-{platform.machine()}"
    lay_out(tree, built, "lib/weft")
    libraries = environment.libraries_of(built / source for source in BINARIES.values())
    for library in libraries:
        copy(library, tree / "lib/weft" / library.name)  # Each looks beside itself.
    nm = next(environment.prefix.glob("bin/*-linux-gnu-nm"))
    isolate(
        tree / "lib/weft", [tree / each for each in BINARIES], nm, TOOLS / "patchelf"
    )
    add_licenses(
        tree, environment.owners_of(libraries) + environment.header_only(), toolkit
    )

    # The command and the library have most of their code in common, and only a
    # dictionary that holds one of them finds that.
    archive = work / f"{tree.name}.tar.xz"
    options = [
        "--sort=name",
        "--owner=0",
        "--group=0",
        "-I",
        "xz -T1 --lzma2=preset=3,dict=64MiB",
    ]
    subprocess.check_call(["tar", "-C", work, *options, "-cf", archive, tree.name])
    return archive


def make_conda_package(
    work: Path, built: Path, environment: Environment, toolkit: Path | None
) -> Path:
    lay_out(work / "recipe/tree", built, "lib")
    add_licenses(work / "recipe/tree", environment.header_only(), toolkit)
    libraries = environment.libraries_of(built / source for source in BINARIES.values())
    next_item = '"\n    - "'
    pins = {
        "LIBRARIES": next_item.join(
            each.pin() for each in environment.owners_of(libraries)
        ),
        "GPU_LIBRARIES": next_item.join(gpu_pins(toolkit)),
    }
    fill("recipe.yaml", work / "recipe", pins)
    options = [
        "--test=skip",
        "--no-include-recipe",
        "--package-format=conda:9",
        "--quiet",
    ]
    subprocess.check_call(
        [
            TOOLS / "rattler-build",
            "build",
            *options,
            "-r",
            work / "recipe",
            "--output-dir",
            work / "conda",
        ]
    )
    return work / "conda"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--built", type=Path, required=True, help="bazel-bin")
    parser.add_argument(
        "--libraries", type=Path, required=True, help="their environment"
    )
    parser.add_argument("--toolkit", type=Path, help="CUDA's, if the build has it")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()

    environment = Environment(arguments.libraries)
    # Beside the results, so that each appears whole or not at all.
    with tempfile.TemporaryDirectory(
        prefix=".package.", dir=arguments.output
    ) as folder:
        inputs = (Path(folder), arguments.built, environment, arguments.toolkit)
        archive = make_archive(*inputs)
        channel = make_conda_package(*inputs)
        files = [
            archive,
            *sorted(channel.glob("*/*.conda")),
            *channel.glob("*/repodata.json"),
        ]
        for file in files:
            target = arguments.output / file.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)
            if file.suffix != ".json":
                print(f"wrote {target} ({target.stat().st_size >> 20} MiB)")


if __name__ == "__main__":
    main()
