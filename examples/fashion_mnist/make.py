"""Writes this example's slice of Fashion-MNIST and its untrained model.

Run as `tools/bench/python examples/fashion_mnist/make.py`.
"""

import argparse
from pathlib import Path

import torch

import fashion_mnist
from exporters import export_torchscript
from workloads import IMAGE_SHAPE, Cnn

FOLDER = Path(__file__).parent
# As many as keep the whole folder under 2 MB.
TRAIN_ROWS = 3200
TEST_ROWS = 800


def write_slice(data: Path, part: fashion_mnist.Part, name: str, rows: int) -> None:
    """Copies the first rows of `part`, which is already in random order."""
    images = fashion_mnist.read_idx(fashion_mnist.images_path(data, part))
    labels = fashion_mnist.read_idx(fashion_mnist.labels_path(data, part))
    fashion_mnist.write_idx(FOLDER / f"{name}-images-idx3-ubyte.gz", images[:rows])
    fashion_mnist.write_idx(FOLDER / f"{name}-labels-idx1-ubyte.gz", labels[:rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    fashion_mnist.add_data_flag(parser)
    data = parser.parse_args().data

    write_slice(data, "train", "train", TRAIN_ROWS)
    write_slice(data, "t10k", "test", TEST_ROWS)
    torch.manual_seed(0)
    export_torchscript(Cnn(width=8), torch.zeros(2, *IMAGE_SHAPE), FOLDER / "cnn.onnx")


if __name__ == "__main__":
    main()
