"""Writes a PyTorch model as ONNX, through either of PyTorch's two exporters.

The input is `x`, with a free batch size, and the output is `logits`.
"""

import logging
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn


def export_torchscript(model: nn.Module, example: Tensor, path: Path) -> None:
    """Writes one self-contained file."""
    with warnings.catch_warnings():
        # The exporter is deprecated, but its files are what many users have.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            model,
            (example,),
            str(path),
            dynamo=False,
            opset_version=17,
            input_names=["x"],
            output_names=["logits"],
            dynamic_axes={"x": {0: "batch"}, "logits": {0: "batch"}},
        )


def export_dynamo(
    model: nn.Module, example: Tensor, path: Path, *, optimize: bool = True
) -> None:
    """Writes `path`, and the weights beside it in a file that adds `.data`.

    `example` needs two rows or more, or the batch size is taken as fixed.
    Without `optimize`, arithmetic on shapes is kept, not folded into constants.
    """
    # The exporter warns of every optional package that it does not find.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    was_training = model.training
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        torch.onnx.export(
            model.eval(),
            (example,),
            str(path),
            dynamo=True,
            opset_version=20,
            input_names=["x"],
            output_names=["logits"],
            dynamic_shapes=({0: "batch"},),
            external_data=True,
            optimize=optimize,
            verbose=False,
        )
    model.train(was_training)
    _remove_stack_traces(path)


def _remove_stack_traces(path: Path) -> None:
    """Drops the one part of an export that depends on where it was made."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        for entry in list(node.metadata_props):
            if entry.key == "pkg.torch.onnx.stack_trace":
                node.metadata_props.remove(entry)
    path.write_bytes(model.SerializeToString())
