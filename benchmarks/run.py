"""Runs the benchmark, prints it and writes build/benchmark.json."""

import argparse
import json
import os
import platform
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from allennlp.common import Params
from rich.console import Console
from rich.table import Table

from benchmarks.jobs import PEER
from benchmarks.measure import CUDA_DEVICE, ROOT, JobFailed, run_job
from benchmarks.samples import write_samples
from qanet_plugin import InputError
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.tokens import tokenize

Job = Callable[[], dict[str, float]]
Rounds = dict[str, list[dict[str, float]]]

TRANSFORMER = "deepset/tinyroberta-squad2"
PEER_QANET = "allennlp-models qanet"
BF16, INT8 = {"model.precision": "bf16"}, {"model.int8": True}
# Each is (ours, the other, the figure).
RATIOS = {
    "train": ("qanet", PEER_QANET, "train"),
    "predict": ("qanet", PEER_QANET, "predict"),
    "bf16_train": ("qanet, bf16", "qanet", "train"),
    "bf16_predict": ("qanet, bf16", "qanet", "predict"),
    "qanet_over_bidaf_train": ("qanet", "bidaf_char", "train"),
    "qanet_over_bidaf_predict": ("qanet", "bidaf_char", "predict"),
}


def peer_environment(folder: Path) -> dict[str, str]:
    # allennlp-models downloads NLTK's data at import unless it finds this folder.
    (folder / "tokenizers/punkt/PY3").mkdir(parents=True, exist_ok=True)
    return {"PYTHONPATH": str(Path(sys.prefix, "peer")), "NLTK_DATA": str(folder)}


def without_emulated(jobs: dict[str, Job], skipped: list[str]) -> dict[str, Job]:
    """Emulated bfloat16 is nobody's best setting, and would take most of the benchmark's time."""
    if CUDA_DEVICE >= 0 or torch.cpu.get_capabilities().get("avx512_bf16", False):
        return jobs
    emulated = [name for name in jobs if name.endswith(", bf16")]
    skipped += [f"{name}: this CPU has no AVX512-BF16" for name in emulated]
    return {name: job for name, job in jobs.items() if name not in emulated}


def _alternate(jobs: dict[str, Job], rounds: int) -> Rounds:
    results: Rounds = {name: [] for name in jobs}
    for number in range(1, rounds + 1):
        for name, job in jobs.items():
            print(f"{time.strftime('%X')} round {number}: {name}", file=sys.stderr)
            results[name].append(job())
    return results


def _training_jobs(folder: Path, variants: bool) -> dict[str, Job]:
    def job(config: str, overrides: dict | None = None, **environment: str) -> Job:
        arguments = {"config": config, "samples": str(folder), "overrides": overrides or {}}
        return partial(run_job, "jobs", "train_and_predict", environment, **arguments)

    ours = {"qanet, bf16": job("qanet", BF16), "qanet": job("qanet")}
    if variants:
        return ours | {
            "qanet, plain PyTorch": job("qanet", QANET_KERNELS="0"),
            "qanet_small": job("qanet_small"),
            "bidaf_char": job("bidaf_char"),
            "bidaf_char, plain PyTorch": job("bidaf_char", QANET_KERNELS="0"),
        }
    return ours | {
        PEER_QANET: job(PEER, None, **peer_environment(folder)),
        "bidaf_char": job("bidaf_char"),
        "machine": partial(run_job, "jobs", "matrix_rate", {}),
    }


def _reading_jobs(folder: Path, archive: str, skipped: list[str]) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for name, settings in (
        (archive, {"fp32": {}}),
        ("qanet-distilled", {"fp32": {}, "bf16": BF16}),
        (TRANSFORMER, {"bf16": BF16, "int8": INT8}),
    ):
        try:
            size = run_job("jobs", "packed_size", {}, name=name)
        except JobFailed as error:
            skipped.append(f"{name}: {str(error).splitlines()[-1][:200]}")
            continue
        for setting, overrides in settings.items():
            arguments = {"name": name, "samples": str(folder), "overrides": overrides}
            jobs[f"{name}, {setting}"] = partial(_reading, size, arguments)
    return jobs


def _reading(size: dict[str, float], arguments: dict[str, Any]) -> dict[str, float]:
    return run_job("jobs", "trained_reader", {}, **arguments) | size


def _training_gflop_per_question() -> float:
    """Only the encoders' matrix products, on real tokens, less what stochastic depth skips."""
    model = Params.from_file(ROOT / "training_configs/qanet.jsonnet").params["model"]

    def forward(encoder: dict[str, int], text: str) -> float:
        width, length = encoder["hidden_size"], sum(1 for _ in tokenize(text))
        per_token = 2 * (encoder["num_convolutions"] + 6) * width**2 + 4 * length * width
        return encoder["num_blocks"] * length * per_token

    return (
        3e-9
        * 0.95
        * statistics.mean(
            forward(model["embedding_encoder"], example.question)
            + forward(model["embedding_encoder"], example.contexts[0])
            + forward(model["model_encoder"], example.contexts[0]) * model["num_passes"]
            for example in read_examples("$SQUAD_DIR/dev-v2.0.json")
        )
    )


def _spread(values: list[float]) -> dict[str, float]:
    return {"median": statistics.median(values), "min": min(values), "max": max(values)}


def _summary(results: Rounds) -> dict[str, dict[str, dict[str, float]]]:
    return {
        name: {key: _spread([result[key] for result in rounds]) for key in rounds[0]}
        for name, rounds in results.items()
    }


def _measure(folder: Path, args: argparse.Namespace) -> dict[str, Any]:
    write_samples(folder)
    device = torch.cuda.get_device_name() if CUDA_DEVICE >= 0 else platform.machine()
    machine = {"device": device, "threads": torch.get_num_threads(), "torch": torch.__version__}
    report: dict[str, Any] = {"machine": machine, "skipped": []}
    jobs = without_emulated(_training_jobs(folder, args.variants), report["skipped"])
    training = _alternate(jobs, args.rounds)
    rates = training.pop("machine", [])
    report["tables"] = {"Training and predicting": _summary(training)}
    if args.variants:
        return report

    ratios = {
        name: [a[key] / b[key] for a, b in zip(training[ours], training[other], strict=True)]
        for name, (ours, other, key) in RATIOS.items()
        if ours in training
    }
    memory = partial(run_job, "jobs", "training_memory", samples=str(folder))
    ours, theirs = memory({}, config="qanet"), memory(peer_environment(folder), config=PEER)
    ratios["train_memory"] = [ours["train_memory_mb"] / theirs["train_memory_mb"]]
    work, pairs = _training_gflop_per_question(), zip(training["qanet"], rates, strict=True)
    ratios["matrix_share"] = [run["train"] * work / rate["best_gflops"] for run, rate in pairs]
    report["ratios"] = {name: statistics.median(by_round) for name, by_round in ratios.items()}
    report["tables"] |= {
        "Memory": _summary({"qanet": [ours], PEER_QANET: [theirs]}),
        "Large matrices": _summary({"float32": rates}),
        "Ratios": {name: {"ratio": _spread(by_round)} for name, by_round in ratios.items()},
    }

    reading = _reading_jobs(folder, args.archive, report["skipped"])
    reading = without_emulated(reading, report["skipped"])
    report["tables"]["Trained readers"] = _summary(_alternate(reading, min(2, args.rounds)))
    cache = {"QANET_CACHE": str(folder / "cache")}
    whole = partial(run_job, "jobs", "whole_file", cache, data="$SQUAD_DIR/train-v2.0.json")
    loading = _alternate({"cold cache": whole, "warm cache": whole}, 1)
    report["tables"]["The whole train file"] = _summary(loading)
    return report


def _print(report: dict[str, Any]) -> None:
    def cell(spread: dict[str, float]) -> str:
        median, low, high = (f"{v:.0f}" if v >= 100 else f"{v:.3g}" for v in spread.values())
        return median if low == high else f"{median} ({low} to {high})"

    console = Console(width=180)
    for title, rows in report["tables"].items():
        if rows:
            table = Table("", *next(iter(rows.values())), title=title)
            for name, figures in rows.items():
                table.add_row(name, *map(cell, figures.values()))
            console.print(table)
    print("train, predict and loader are questions a second: median (lowest to highest).")
    print(json.dumps(report["machine"]))
    for reason in report["skipped"]:
        print(f"Skipped {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--archive", default=os.environ.get("SMALL_ARCHIVE", "qanet-small"))
    parser.add_argument("--variants", action="store_true", help="compare our own settings instead")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        try:
            report = _measure(Path(folder), args)
        except (InputError, JobFailed) as error:
            sys.exit(f"The benchmark failed: {error}")
    output = ROOT / "build" / ("benchmark-variants.json" if args.variants else "benchmark.json")
    output.parent.mkdir(exist_ok=True)
    output.write_text(json.dumps(report, indent=2))
    _print(report)


if __name__ == "__main__":
    main()
