"""A short benchmark of one GPU, as a summary to paste into a report.

Every contender trains on $SQUAD_DIR's dev file, with random word vectors, and is then thrown away.
"""

import logging
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import count
from typing import Any
from unittest import mock

import torch

from benchmarks.jobs import PEER, build_trainer, count_questions
from benchmarks.measure import seconds
from qanet_plugin.training.machine import tensor_float_32

_DATA = "$SQUAD_DIR/dev-v2.0.json"
_FAST = {"model.precision": "bf16", "model.compile": True}
_PLAIN, _GRAPHS = {"QANET_GRAPHS": "0"}, {"QANET_GRAPHS": "1"}
_SHORT, _LONG = ({"data_loader.batches_per_epoch": count} for count in (24, 64))
# Each is a config, its overrides and its environment.
CONTENDERS: dict[str, tuple[str, dict[str, Any], dict[str, str]]] = {
    "allennlp-models qanet": (PEER, _SHORT, _PLAIN),
    "qanet": ("qanet", _SHORT, _PLAIN),
    "qanet, graphs": ("qanet", _LONG, _GRAPHS),
    "qanet, graphs, bf16, compiled": ("qanet", _FAST | _LONG, _GRAPHS),
    "qanet_large_batch, graphs": ("qanet_large_batch", {"data_loader.batch_size": 256}, _GRAPHS),
    "bidaf_char, graphs": ("bidaf_char", _LONG, _GRAPHS),
}


class Contender:
    """Its first epochs, which compile and record, are not timed."""

    def __init__(self, name: str, folder: str) -> None:
        config, overrides, self._environment = CONTENDERS[name]
        self._trainer, _ = build_trainer(config, _DATA, overrides, folder)
        self._sizes, self._epochs = count_questions(self._trainer), count()
        self.warm_up = sum(seconds(self._epoch) for _ in range(3))

    def _epoch(self) -> None:
        self._sizes.clear()
        # The peer gets TF32 too, though its trainer would not turn it on.
        with (
            mock.patch.dict(os.environ, self._environment),
            tensor_float_32(self._trainer.cuda_device),
        ):
            self._trainer._train_epoch(next(self._epochs))

    def rate(self) -> float:
        elapsed = seconds(self._epoch)
        return sum(self._sizes) / elapsed

    def launches(self) -> float:
        """Of kernels, copies and graphs, in a step."""
        loader = self._trainer.data_loader
        with (
            mock.patch.object(loader, "batches_per_epoch", 2),
            torch.profiler.profile() as profile,
        ):
            self._epoch()
        names = ("LaunchKernel", "GraphLaunch", "cudaMemcpy", "cudaMemset")
        return sum(any(name in event.name for name in names) for event in profile.events()) / 2


def prepared(folder: str) -> dict[str, Contender]:
    names = [n for n in CONTENDERS if "allennlp-models" not in n or find_spec("allennlp_models")]
    return {name: Contender(name, tempfile.mkdtemp(dir=folder)) for name in names}


def summary(contenders: dict[str, Contender], rounds: int = 3) -> Iterator[str]:
    versions = f"torch {torch.__version__}, Python {platform.python_version()}"
    yield f"{torch.cuda.get_device_name()}, {versions}, {os.cpu_count()} cores\n"
    yield "| Training | Questions/s | Launches a step | First three epochs, s |\n|---|---|---|---|"
    rates = [[contender.rate() for contender in contenders.values()] for _ in range(rounds)]
    for (name, contender), measured in zip(
        contenders.items(), zip(*rates, strict=True), strict=True
    ):
        spread = (
            f"{statistics.median(measured):,.0f} ({min(measured):,.0f} to {max(measured):,.0f})"
        )
        yield f"| {name} | {spread} | {contender.launches():,.0f} | {contender.warm_up:.0f} |"


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU here.")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        for line in summary(prepared(folder)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
