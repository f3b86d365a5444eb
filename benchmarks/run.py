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

from benchmarks.measure import CUDA_DEVICE, ROOT, JobFailed, run_job
from benchmarks.samples import write_samples
from qanet_plugin import InputError, Reader
from qanet_plugin.archives import SHIPPED
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.tokens import tokenize
from qanet_plugin.metrics.answer_scores import exact_and_f1
from qanet_plugin.tools import onnx

Job = Callable[[], dict[str, float]]
Rounds = dict[str, list[dict[str, float]]]

TRANSFORMERS = ("deepset/tinyroberta-squad2", "distilbert/distilbert-base-cased-distilled-squad")
PEER_QANET, PEER_BIDAF = "allennlp-models qanet", "allennlp-models bidaf"
# Each is (ours, the other, the figure).
RATIOS = {
    "train": ("qanet", PEER_QANET, "train"),
    "predict": ("qanet", PEER_QANET, "predict"),
    "train_memory": ("qanet", PEER_QANET, "train_memory_mb"),
    "bidaf_train": ("bidaf_char", PEER_BIDAF, "train"),
    "bidaf_predict": ("bidaf_char", PEER_BIDAF, "predict"),
    "qanet_over_bidaf_train": ("qanet", "bidaf_char", "train"),
    "qanet_over_bidaf_predict": ("qanet", "bidaf_char", "predict"),
}


def peer_environment(folder: Path) -> dict[str, str]:
    # allennlp-models downloads NLTK's data at import unless it finds this folder.
    (folder / "tokenizers/punkt/PY3").mkdir(parents=True, exist_ok=True)
    return {"PYTHONPATH": str(Path(sys.prefix, "peer")), "NLTK_DATA": str(folder)}


def _alternate(jobs: dict[str, Job], rounds: int) -> Rounds:
    results: Rounds = {name: [] for name in jobs}
    for number in range(1, rounds + 1):
        for name, job in jobs.items():
            # The last round is for the headline pair alone, to keep the whole run short.
            if number < max(rounds, 2) or name in ("qanet", PEER_QANET):
                print(f"{time.strftime('%X')} round {number}: {name}", file=sys.stderr)
                results[name].append(job())
    return results


def _training_jobs(folder: Path, variants: bool) -> dict[str, Job]:
    def job(config: str, overrides: dict | None = None, **environment: str) -> Job:
        arguments = {"config": config, "samples": str(folder), "overrides": overrides or {}}
        return partial(run_job, "jobs", "train_and_predict", environment, **arguments)

    if variants:
        return {
            "qanet": job("qanet"),
            "qanet, plain PyTorch": job("qanet", QANET_KERNELS="0"),
            "qanet, bf16": job("qanet", {"model.precision": "bf16"}),
            "qanet, compiled": job("qanet", {"model.compile": True}),
            "qanet_small": job("qanet_small"),
        }
    peer = peer_environment(folder)
    return {
        "qanet": job("qanet"),
        PEER_QANET: job("peer/qanet", None, **peer),
        "bidaf_char": job("bidaf_char"),
        PEER_BIDAF: job("peer/bidaf", None, **peer),
    }


def _dev_f1(archive: Path, graph: Path | None) -> float:
    examples = read_examples("$SQUAD_DIR/dev-v2.0.json")
    found = Reader.load(archive, onnx=graph).answer_batch(
        (e.question, e.contexts) for e in examples
    )
    pairs = zip(found, examples, strict=True)
    return 100 * statistics.mean(exact_and_f1(p.answer, e.gold_texts)[1] for p, e in pairs)


def _reading_jobs(folder: Path, archive: Path, report: dict[str, Any]) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    ours = partial(
        run_job, "jobs", "trained_archive", {}, archive=str(archive), samples=str(folder)
    )
    if archive.exists():
        jobs["qanet_small"], report["dev_f1"] = ours, {"qanet_small": _dev_f1(archive, None)}
        for name, int8 in (("qanet_small, ONNX", False), ("qanet_small, ONNX int8", True)):
            graph = folder / f"{int8}.onnx"
            onnx.export(archive, graph, int8=int8)
            report["dev_f1"][name] = _dev_f1(archive, graph)
            if report["dev_f1"]["qanet_small"] - report["dev_f1"][name] < 0.3:
                jobs[name] = partial(ours, onnx=str(graph))
            else:
                report["skipped"].append(f"{name}: it costs 0.3 F1 or more")
    else:
        report["skipped"].append(
            f"qanet_small and ONNX: no archive at {archive}; set SMALL_ARCHIVE"
        )
    for name in TRANSFORMERS:
        job = partial(run_job, "jobs", "transformer", {}, name=name, samples=str(folder))
        try:
            run_job("jobs", "download", {}, name=name)
        except JobFailed as error:
            report["skipped"].append(f"{name}: {str(error).splitlines()[-1][:200]}")
        else:
            return jobs | {name: job}
    return jobs


def _training_gflop_per_question(folder: Path) -> float:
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
            for example in read_examples(folder / "train.json")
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
    report: dict[str, Any] = {
        "machine": machine | run_job("jobs", "matrix_rate", {}),
        "skipped": [],
    }
    training = _alternate(_training_jobs(folder, args.variants), args.rounds)
    report["tables"] = {"Training and predicting": _summary(training)}
    if args.variants:
        return report

    spreads = {
        name: _spread(
            [a[key] / b[key] for a, b in zip(training[ours], training[other], strict=False)]
        )
        for name, (ours, other, key) in RATIOS.items()
    }
    report["ratios"] = {name: spread["median"] for name, spread in spreads.items()}
    report["tables"]["Ratios"] = {name: {"ratio": spread} for name, spread in spreads.items()}
    rate = statistics.median(r["train"] for r in training["qanet"]) * _training_gflop_per_question(
        folder
    )
    report["matrix_share"] = {"gflops": rate, "of_best": rate / report["machine"]["best_gflops"]}

    reading = _alternate(_reading_jobs(folder, args.archive.resolve(), report), args.rounds)
    report["tables"]["Trained readers"] = _summary(reading)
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
    for key in ("machine", "matrix_share", "dev_f1"):
        if key in report:
            print(f"{key}: {json.dumps(report[key])}")
    for reason in report["skipped"]:
        print(f"Skipped {reason}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--archive", type=Path, default=os.environ.get("SMALL_ARCHIVE", SHIPPED["qanet-small"])
    )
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
