"""Compares the time of a training step in weft and in PyTorch, on two cores.

The contenders take turns, each in fresh processes, so that a change in the
machine's load falls on all alike. A run counts only if its losses follow those
of one-process PyTorch.
"""

import argparse
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import torch

import machine
import weft_command
from exporters import export_torchscript
from workloads import WORKLOADS, Workload

CORES = 2
CHECKED_STEPS = 20
# DDP rebuilds its buckets in the first steps, and oneDNN compiles its kernels.
WARMUP_STEPS = 10

# PyTorch frees its activations after every step. By default glibc hands those
# pages back to the kernel, and the next step faults them in again.
KEEP_FREED_MEMORY = (
    f"MALLOC_MMAP_THRESHOLD_={32 << 20}",
    f"MALLOC_TRIM_THRESHOLD_={1 << 30}",
)


@dataclass(frozen=True)
class Run:
    """What one training logged, step by step."""

    losses: list[float]
    ms: list[float]


@dataclass(frozen=True)
class Contender:
    """A command that trains one workload, given `--steps` and `--log`."""

    name: str
    command: tuple[str | Path, ...]

    def train(self, folder: Path, steps: int) -> Run:
        log = folder / "log.jsonl"
        log.unlink(missing_ok=True)
        flags = ("--steps", str(steps), "--log", str(log))
        weft_command.output_of(self.command + flags, folder)
        lines = [json.loads(line) for line in log.read_text().splitlines()]
        if len(lines) != steps:
            sys.exit(f"{self.name} logged {len(lines)} steps of {steps}")
        return Run([line["loss"] for line in lines], [line["ms"] for line in lines])


def weft_contender(weft: Path, workload: Workload) -> Contender:
    devices = f"cpu:0-{CORES - 1}"
    command: tuple[str | Path, ...] = (
        weft,
        *("train", "model.onnx", "--feed", "x=x.npy", "--labels", "labels.npy"),
        *("--batch", str(workload.batch), "--noshuffle", "--devices", devices),
        *workload.optimizer.weft_flags,
    )
    return Contender(f"weft, {devices}", command)


def torch_contender(workload: Workload, *, processes: int, tuned: bool) -> Contender:
    threads = CORES // processes
    script = Path(__file__).with_name("torch_train.py")
    command = (
        *("env", f"OMP_NUM_THREADS={threads}", *(KEEP_FREED_MEMORY if tuned else ())),
        *(sys.executable, str(script), workload.name),
        *("--processes", str(processes), "--threads", str(threads)),
        *(("--tuned",) if tuned else ()),
    )
    if processes == 1:
        return Contender(f"PyTorch, {threads} threads", command)
    return Contender(f"PyTorch DDP, {processes} processes", command)


def write_inputs(workload: Workload, folder: Path) -> None:
    """Writes the model, and data that fills a whole number of batches."""
    model = workload.model()
    rows = CHECKED_STEPS * workload.batch
    x = workload.random_inputs(rows)
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "labels.npy", torch.randint(workload.classes, (rows,)).numpy())
    export_torchscript(model, x[: workload.batch], folder / "model.onnx")


def check_losses(workload: Workload, name: str, run: Run, reference: Run) -> float:
    """Returns the largest difference in loss; exits if one is over its limit."""
    largest = 0.0
    pairs = zip(run.losses[:CHECKED_STEPS], reference.losses, strict=True)
    for step, (loss, expected) in enumerate(pairs, start=1):
        difference, limit = abs(loss - expected), workload.tolerance.at(step)
        if not difference <= limit:
            sys.exit(
                f"{workload.name}: the loss of step {step} is {loss:.7f} with {name} "
                f"and {expected:.7f} in the reference, more than {limit:g} apart"
            )
        largest = max(largest, difference)
    return largest


@dataclass(frozen=True)
class Result:
    """One contender's median step in each round, and its worst loss."""

    name: str
    round_ms: list[float]
    loss_difference: float


def measure(
    workload: Workload, contenders: list[Contender], rounds: int
) -> list[Result]:
    steps = max(WARMUP_STEPS + workload.timed_steps, CHECKED_STEPS)
    round_ms: dict[str, list[float]] = {each.name: [] for each in contenders}
    differences = dict.fromkeys(round_ms, 0.0)
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        write_inputs(workload, folder)
        plain_torch = torch_contender(workload, processes=1, tuned=False)
        reference = plain_torch.train(folder, CHECKED_STEPS)
        for index in range(rounds):
            print(f"{workload.name}: round {index + 1} of {rounds}", file=sys.stderr)
            first = index % len(contenders)
            for contender in contenders[first:] + contenders[:first]:
                name, run = contender.name, contender.train(folder, steps)
                difference = check_losses(workload, name, run, reference)
                differences[name] = max(differences[name], difference)
                round_ms[name].append(median(run.ms[WARMUP_STEPS:]))
    return [Result(name, round_ms[name], differences[name]) for name in round_ms]


def with_spread(values: list[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f}-{max(values):.2f})"


def print_table(results: dict[str, list[Result]]) -> None:
    """Prints Markdown. The first of each workload's results is weft's."""
    rows = [("Workload", "Trained by", "Step, ms", "Time / weft's", "Loss differs by")]
    for workload, contenders in results.items():
        for result in contenders:
            pairs = zip(result.round_ms, contenders[0].round_ms, strict=True)
            ratios = [theirs / ours for theirs, ours in pairs]
            ratio = "" if result is contenders[0] else with_spread(ratios)
            step, loss = with_spread(result.round_ms), f"{result.loss_difference:.0e}"
            rows.append((workload, result.name, step, ratio, loss))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = tuple("-" * width for width in widths)
    for row in (rows[0], rule, *rows[1:]):
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    weft_command.add_weft_flag(parser)
    parser.add_argument(
        "--workloads",
        nargs="+",
        choices=WORKLOADS,
        default=list(WORKLOADS),
        help="default: all",
    )
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument(
        "--untuned",
        action="store_true",
        help="leave PyTorch's settings at their defaults, which are slower",
    )
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    weft = arguments.weft or weft_command.build()
    version = weft_command.output_of([weft, "--version"], Path.cwd()).strip()
    machine.confine_to_cores(CORES)
    load = os.getloadavg()[0]
    tuned = not arguments.untuned

    results = {}
    for name in arguments.workloads:
        workload = WORKLOADS[name]
        contenders = [
            weft_contender(weft, workload),
            torch_contender(workload, processes=CORES, tuned=tuned),
            torch_contender(workload, processes=1, tuned=tuned),
        ]
        results[name] = measure(workload, contenders, arguments.rounds)

    print_table(results)
    print(f"\nMedian (lowest-highest) of {arguments.rounds} rounds.")
    print(version)
    print(f"PyTorch {torch.__version__}, {'tuned' if tuned else 'default settings'}")
    print(f"{machine.describe()}, load {load:.1f} at the start")


if __name__ == "__main__":
    main()
