"""The models that weft is measured and tested on, each defined once."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

IMAGE_SHAPE = (1, 28, 28)
IMAGE_CLASSES = 10


class ViewFlatten(nn.Module):
    """Flattens as much user code does, which exports as arithmetic on shapes."""

    def forward(self, x: Tensor) -> Tensor:
        return x.view(x.size(0), -1)


def _flatten(by_view: bool) -> nn.Module:
    return ViewFlatten() if by_view else nn.Flatten()


class Mlp(nn.Module):
    """Four tanh layers of `width` units and a linear classifier."""

    def __init__(self, width: int = 200, *, flatten_by_view: bool = False) -> None:
        super().__init__()
        self.flatten = _flatten(flatten_by_view)
        inputs = [28 * 28, width, width, width]
        self.hidden = nn.ModuleList(nn.Linear(count, width) for count in inputs)
        self.classifier = nn.Linear(width, IMAGE_CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.flatten(x)
        for layer in self.hidden:
            x = layer(x).tanh()
        logits: Tensor = self.classifier(x)
        return logits


class Cnn(nn.Module):
    """Convolutions to `width` and twice as many channels, then two linear layers."""

    def __init__(self, width: int = 32, *, flatten_by_view: bool = False) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, 2 * width, 3, padding=1)
        self.pool = nn.MaxPool2d(2)
        self.flatten = _flatten(flatten_by_view)
        self.hidden = nn.Linear(2 * width * 7 * 7, 4 * width)
        self.classifier = nn.Linear(4 * width, IMAGE_CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        x = self.pool(self.conv1(x).relu())
        x = self.pool(self.conv2(x).relu())
        logits: Tensor = self.classifier(self.hidden(self.flatten(x)).relu())
        return logits


@dataclass(frozen=True)
class Optimizer:
    """One update rule, as PyTorch builds it and as `weft train` spells it."""

    # Takes the parameters and the keyword `fused`.
    build: Callable[..., torch.optim.Optimizer]
    weft_flags: tuple[str, ...]


ADAM = Optimizer(torch.optim.Adam, ("--optimizer", "adam"))


@dataclass(frozen=True)
class Tolerance:
    """How far apart the losses of two correct trainings can be.

    ReLU and pooling amplify rounding, so models with them get a wider limit
    after their first steps.
    """

    early: float = 1e-4
    early_steps: int = 20
    late: float = 1e-4

    def at(self, step: int) -> float:
        """Returns the limit for a step, counted from 1."""
        return self.early if step <= self.early_steps else self.late


@dataclass(frozen=True)
class Workload:
    """A model with all that is needed to train it on mean cross-entropy."""

    name: str
    model_class: Callable[[], nn.Module]
    random_inputs: Callable[[int], Tensor]
    classes: int
    batch: int
    optimizer: Optimizer
    tolerance: Tolerance
    # Enough for a second or two of steps, so that a round's median is steady.
    timed_steps: int

    def model(self) -> nn.Module:
        """Returns the model, with the same initial weights in every process."""
        torch.manual_seed(0)
        return self.model_class()


def _random_images(rows: int) -> Tensor:
    return torch.rand(rows, *IMAGE_SHAPE)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            name="mlp",
            model_class=Mlp,
            random_inputs=_random_images,
            classes=IMAGE_CLASSES,
            batch=128,
            optimizer=ADAM,
            tolerance=Tolerance(),
            timed_steps=300,
        ),
        Workload(
            name="cnn",
            model_class=Cnn,
            random_inputs=_random_images,
            classes=IMAGE_CLASSES,
            batch=128,
            optimizer=ADAM,
            tolerance=Tolerance(early_steps=5, late=1e-2),
            timed_steps=30,
        ),
    )
}
