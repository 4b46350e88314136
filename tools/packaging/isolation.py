"""Gives bundled libraries, and their symbols, names that only weft uses.

A host may link its own protobuf, glog or oneDNN. Under their usual names, the dynamic
linker would mix its copy with weft's, of another version.
"""

import subprocess
from pathlib import Path

PREFIX = "weft_"

# One of each must serve the whole process, and a later one serves as an earlier.
SHARED = ("libgcc_s.", "libstdc++.", "libz.")


def defined_in(library: Path, nm: Path) -> set[str]:
    options = ["--dynamic", "--defined-only", "--format=just-symbols"]
    listing = subprocess.check_output([nm, *options, library], text=True)
    return {symbol.split("@")[0] for symbol in listing.split()}


def isolate(folder: Path, users: list[Path], nm: Path, patchelf: Path) -> None:
    """Renames the libraries in `folder`, there and in the binaries that use them."""
    shared = [file for file in folder.iterdir() if file.name.startswith(SHARED)]
    private = sorted(set(folder.iterdir()) - set(shared))
    symbols = set().union(*(defined_in(file, nm) for file in private))
    symbols -= set().union(*(defined_in(file, nm) for file in shared))
    table = folder / "symbols"
    table.write_text("".join(f"{each} {PREFIX}{each}\n" for each in sorted(symbols)))

    names = {
        file.name: f"lib{PREFIX}{file.name.removeprefix('lib')}" for file in private
    }
    needed = [word for pair in names.items() for word in ("--replace-needed", *pair)]
    for file in [*private, *users]:
        subprocess.check_call([patchelf, "--rename-dynamic-symbols", table, file])
        subprocess.check_call([patchelf, *needed, file])
    for file in private:
        subprocess.check_call([patchelf, "--set-soname", names[file.name], file])
        file.rename(folder / names[file.name])
    table.unlink()
