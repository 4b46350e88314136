"""Builds and runs the `weft` command for the benchmarks."""

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def add_weft_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--weft",
        type=_executable,
        metavar="PATH",
        help="a weft binary to use (default: build this checkout's)",
    )


def _executable(text: str) -> Path:
    path = Path(text).absolute()
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return path


def build() -> Path:
    """Builds this checkout's weft and returns where it is."""
    output_of([ROOT / "tools/bazel", "build", "//tools:weft"], ROOT)
    # Resolved now, since a build in another configuration moves the link.
    return (ROOT / "bazel-bin/tools/weft").resolve()


def output_of(command: Sequence[str | Path], folder: Path) -> str:
    """Runs a command in `folder` and returns what it prints; exits if it fails."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words, cwd=folder, stdout=subprocess.PIPE, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"exit status {result.returncode} from: {shlex.join(words)}")
    return result.stdout
