"""A short benchmark of one GPU, as a summary to paste into a report.

Every contender trains on $SQUAD_DIR's dev file, with random word vectors, and is then thrown away.
"""

import logging
import os
import platform
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from itertools import count
from typing import Any
from unittest import mock

import torch
from more_itertools import chunked

from benchmarks.jobs import PEER, build_trainer, count_questions, predictor_of
from benchmarks.measure import seconds
from qanet_plugin import InputError
from qanet_plugin.acceleration.machine import tensor_float_32
from qanet_plugin.data.formats.squad import read_examples

_DATA = "$SQUAD_DIR/dev-v2.0.json"
PREDICTED, _PREDICT_BATCH = 1024, 256  # Questions.
OURS, _PEER, _BIDAF = "qanet", "allennlp-models qanet", "bidaf_char"
_SHORT, _LONG = ({"data_loader.batches_per_epoch": steps} for steps in (24, 200))
# Each is a config and its overrides.
CONTENDERS: dict[str, tuple[str, dict[str, Any]]] = {
    _PEER: (PEER, _SHORT),
    OURS: ("qanet", _LONG),
    'qanet, acceleration "graphs"': ("qanet", _LONG | {"trainer.acceleration": "graphs"}),
    'qanet, acceleration "none"': ("qanet", _SHORT | {"trainer.acceleration": "none"}),
    "qanet_large_batch": ("qanet_large_batch", _SHORT | {"data_loader.batch_size": 256}),
    _BIDAF: ("bidaf_char", _LONG),
    "Read + Verify": ("pretrained_verifier", _SHORT),
    "tinyroberta-squad2": ("finetune_pretrained", _SHORT | {"type": "default"}),
}


class Contender:
    """Its first epochs, which compile and record, are not timed."""

    def __init__(self, name: str, folder: str) -> None:
        self._config, overrides = CONTENDERS[name]
        self._trainer, self._reader = build_trainer(self._config, _DATA, overrides, folder)
        self._sizes, self._epochs = count_questions(self._trainer), count()
        self.warm_up = sum(seconds(self._epoch) for _ in range(3))
        self.choice = getattr(self._trainer, "choice", "")

    def _epoch(self) -> None:
        self._sizes.clear()
        # The peer gets TF32 too, though its trainer would not turn it on.
        with tensor_float_32(self._trainer.cuda_device):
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

    def predicting(self, requests: list[dict[str, str]]) -> Callable[[], float]:
        """What times it from text to answers. It does not train again."""
        predictor, rounds = predictor_of(self._trainer, self._reader), count()

        def rate() -> float:
            word = next(rounds)  # So that no text has been seen before.
            new = [own | {"passage": f"{own['passage']} {word}"} for own in requests]
            batches = chunked(new, _PREDICT_BATCH)
            with tensor_float_32(self._trainer.cuda_device):
                work = (partial(predictor.predict_batch_json, batch) for batch in batches)
                return len(new) / sum(map(seconds, work))

        rate()
        return rate


def prepared(folder: str) -> dict[str, Contender]:
    contenders = {}
    for name in (name for name in CONTENDERS if name != _PEER or find_spec("allennlp_models")):
        try:
            contenders[name] = Contender(name, tempfile.mkdtemp(dir=folder))
        except InputError as error:  # A pretrained model needs the network.
            print(f"Skipped {name}: {error}", file=sys.stderr)
    return contenders


def summary(contenders: dict[str, Contender], rounds: int = 3) -> Iterator[str]:
    versions = f"torch {torch.__version__}, Python {platform.python_version()}"
    yield f"{torch.cuda.get_device_name()}, {versions}, {os.cpu_count()} cores"
    yield f"{OURS}: {contenders[OURS].choice}\n"
    training = _alternating({name: own.rate for name, own in contenders.items()}, rounds)
    launches = {name: own.launches() for name, own in contenders.items()}
    requests = [{"question": e.question, "passage": e.contexts[0]} for e in read_examples(_DATA)]
    readers = {
        n: own.predicting(requests[:PREDICTED]) for n, own in contenders.items() if "," not in n
    }
    predicting = _alternating(readers, rounds)

    yield "| | Training, questions/s | Prediction, questions/s | Launches a step | Warm-up, s |"
    yield "|---|---|---|---|---|"
    for name, own in contenders.items():
        rates = " | ".join(
            _spread(figures.get(name, []), ",.0f") for figures in (training, predicting)
        )
        yield f"| {name} | {rates} | {launches[name]:,.0f} | {own.warm_up:.0f} |"
    for other in (name for name in (_PEER, _BIDAF) if name in contenders):
        ratios = (
            _spread([a / b for a, b in zip(figures[OURS], figures[other], strict=True)], ".1f")
            for figures in (training, predicting)
        )
        yield f"| {OURS} over {other} | {' | '.join(ratios)} | | |"


def _alternating(jobs: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    results = [{name: job() for name, job in jobs.items()} for _ in range(rounds)]
    return {name: [result[name] for result in results] for name in jobs}


def _spread(values: list[float], form: str) -> str:
    if not values:
        return ""
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no GPU here.")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        for line in summary(prepared(folder)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
