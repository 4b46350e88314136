"""Reads and writes Fashion-MNIST as gzipped IDX files of unsigned bytes."""

import argparse
import gzip
import struct
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# 1/255, to the digits that the documented `--scale` flag gives it.
PIXEL_SCALE = 0.00392157

_DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
_UNSIGNED_BYTES = b"\0\0\x08"

Part = Literal["train", "t10k"]


def images_path(folder: Path, part: Part) -> Path:
    return folder / f"{part}-images-idx3-ubyte.gz"


def labels_path(folder: Path, part: Part) -> Path:
    return folder / f"{part}-labels-idx1-ubyte.gz"


def add_data_flag(parser: argparse.ArgumentParser) -> None:
    """Adds `--data`, a folder that is checked to hold the full data set."""
    parser.add_argument(
        "--data",
        type=_complete_folder,
        default=_DEBIAN_FOLDER,
        metavar="FOLDER",
        help="where Fashion-MNIST's four gzipped files are (default: %(default)s)",
    )


def _complete_folder(text: str) -> Path:
    folder = Path(text).absolute()
    parts: tuple[Part, ...] = ("train", "t10k")
    for part in parts:
        for path in (images_path(folder, part), labels_path(folder, part)):
            if not path.is_file():
                raise argparse.ArgumentTypeError(
                    f"{path} is missing; install Debian's dataset-fashion-mnist, "
                    "or name the folder that has the data set"
                )
    return folder


def read_idx(path: Path) -> NDArray[np.uint8]:
    content = gzip.decompress(path.read_bytes())
    if not content.startswith(_UNSIGNED_BYTES):
        raise ValueError(f"{path} is not an IDX file of unsigned bytes")
    rank = content[3]
    shape = struct.unpack_from(f">{rank}I", content, 4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * rank).reshape(shape)


def write_idx(path: Path, array: NDArray[np.uint8]) -> None:
    """Writes the same bytes for the same array: the gzip header has no date."""
    header = _UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape)
    path.write_bytes(gzip.compress(header + array.tobytes(), mtime=0))


def model_input(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Returns images as the models take them: one channel, from 0 to 1."""
    scaled = images.reshape(-1, 1, 28, 28) * PIXEL_SCALE
    return scaled.astype(np.float32)
