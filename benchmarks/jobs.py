"""The measurements. Each runs in a process of its own, and imports only what it measures."""

import json
import statistics
import tempfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from more_itertools import chunked

from benchmarks.measure import CUDA_DEVICE, ROOT, peak_megabytes, seconds, seconds_since_launch

PEER = "peer"  # In place of a config's name.
PREDICT_BATCH = 64
PEER_GROUP = 8
SECONDS = 10  # The least that is timed in a round.
SHARED_QUESTIONS = 512  # Every contender answers at least these.
RANDOM_VECTORS = {"type": "embedding", "embedding_dim": 300, "trainable": False}


def build_trainer(
    config: str, data: str, overrides: dict[str, Any], folder: str
) -> tuple[Any, Any]:
    from allennlp.commands.train import TrainModel
    from allennlp.common import Params
    from allennlp.common.util import prepare_environment
    from allennlp.data import DatasetReader

    from qanet_plugin.storage.locations import local_path

    settings: dict[str, Any] = {
        "train_data_path": str(local_path(data)),
        "validation_data_path": None,
    }
    if "pretrained" not in config:
        settings["vocabulary"] = {}
        settings["model.text_field_embedder.token_embedders.tokens"] = RANDOM_VECTORS
    if config == PEER:
        import allennlp_models.rc  # noqa: F401

        path = ROOT / "benchmarks/peer.jsonnet"
    else:
        path = ROOT / f"training_configs/{config}.jsonnet"
        settings["data_loader.batch_size"] = 32
    params = Params.from_file(path, settings | overrides)
    params.pop("evaluation", None)
    prepare_environment(params)
    reader = params.get("validation_dataset_reader", params["dataset_reader"]).duplicate()
    trainer: Any = TrainModel.from_params(params, serialization_dir=folder, local_rank=0).trainer
    for callback in trainer._callbacks:
        callback.on_start(trainer)
    return trainer, DatasetReader.from_params(reader)


def count_questions(trainer: Any) -> list[int]:
    """A list that gains the size of each batch that the trainer reads."""
    from allennlp.training import TrainerCallback

    class Counting(TrainerCallback):
        def on_batch(self, *arguments: Any, **named: Any) -> None:
            batches = arguments[1]
            sizes.extend(
                len(b["labels"].spans if "labels" in b else b["metadata"]) for b in batches
            )

    sizes: list[int] = []
    trainer._callbacks.append(Counting(""))
    return sizes


def predictor_of(trainer: Any, reader: Any) -> Any:
    from allennlp.predictors import Predictor

    return Predictor.by_name(trainer.model.default_predictor)(trainer.model, reader)


def _first_step(trainer: Any) -> None:
    from allennlp.nn.util import move_to_device

    batch = move_to_device(next(iter(trainer.data_loader)), trainer.cuda_device)
    trainer.batch_outputs(batch, for_training=True)["loss"].backward()


def _in_sorted_groups(answer: Callable[[list[dict]], object], lines: list[dict]) -> object:
    """The peers pad a batch to its longest passage, and are much faster on small, even groups."""
    ordered = sorted(lines, key=lambda line: len(line["passage"]))
    return [answer(ordered[i : i + PEER_GROUP]) for i in range(0, len(ordered), PEER_GROUP)]


def _predict(answer: Callable[[list[dict]], object], samples: str) -> dict[str, float]:
    warm_up, lines = (
        json.loads(Path(samples, f"{n}.json").read_text()) for n in ("warm_up", "predict")
    )
    answer(warm_up)
    ready, elapsed, count = seconds_since_launch(), 0.0, 0
    for batch in chunked(lines, PREDICT_BATCH):
        elapsed, count = elapsed + seconds(partial(answer, batch)), count + len(batch)
        if elapsed >= SECONDS and count >= SHARED_QUESTIONS:
            break
    # A word is added, so that no text has been seen before.
    alone = [
        {**request, "passage": f"{request['passage']} {n}"}
        for n, request in enumerate(lines[:400:32])
    ]
    return {
        "predict": count / elapsed,
        "latency_ms": 1000 * statistics.median(seconds(partial(answer, [line])) for line in alone),
        "ready_s": ready,
        "predict_memory_mb": peak_megabytes(),
    }


def typical_batches(loader: Any) -> list[dict[str, Any]]:
    """Of all that a loader makes from its file, those in the middle of each sixth by length."""

    def length(batch: dict[str, Any]) -> int:
        ids = (
            batch["inputs"].passages if "inputs" in batch else batch["passage"]["tokens"]["tokens"]
        )
        return ids.size(1)

    batches = sorted(loader, key=length)
    return [batches[int((sixth + 0.5) / 6 * len(batches))] for sixth in range(6)]


def train_and_predict(config: str, samples: str, overrides: dict[str, Any]) -> dict[str, float]:
    """The trainer's steps on batches of a whole file, then the predictor from text to answers."""
    from qanet_plugin.acceleration.machine import keep_freed_memory

    keep_freed_memory()  # The peer gains from it too, though its trainer would not ask for it.
    with tempfile.TemporaryDirectory() as folder:
        trainer, reader = build_trainer(config, "$SQUAD_DIR/dev-v2.0.json", overrides, folder)
        trainer.data_loader = typical_batches(trainer.data_loader)
        first_step, sizes = seconds(partial(_first_step, trainer)), count_questions(trainer)
        epochs: list[float] = []
        while sum(epochs) < SECONDS:
            epochs.append(seconds(partial(trainer._train_epoch, len(epochs))))
    predictor = predictor_of(trainer, reader)

    def answer(lines: list[dict]) -> object:
        asked = [{name: line[name] for name in ("question", "passage")} for line in lines]
        return predictor.predict_batch_json(asked)

    predicting = _predict(partial(_in_sorted_groups, answer) if config == PEER else answer, samples)
    return {
        "train": sum(sizes) / sum(epochs),
        **{name: predicting[name] for name in ("predict", "latency_ms")},
        "first_step_s": first_step,
    }


def training_memory(config: str, samples: str) -> dict[str, float]:
    """On a small file, so that the peak is the steps' and not the data's."""
    with tempfile.TemporaryDirectory() as folder:
        trainer, _ = build_trainer(config, str(Path(samples, "train.json")), {}, folder)
        trainer._train_epoch(0)
    return {"train_memory_mb": peak_megabytes()}


def whole_file(data: str) -> dict[str, float]:
    """From launch to the end of `qanet`'s first step, and then the loader alone for an epoch."""
    with tempfile.TemporaryDirectory() as folder:
        trainer, _ = build_trainer("qanet", data, {}, folder)
        _first_step(trainer)
    result = {"to_first_step_s": seconds_since_launch(), "memory_mb": peak_megabytes()}
    sizes: list[int] = []
    elapsed = seconds(lambda: sizes.extend(len(b["labels"].spans) for b in trainer.data_loader))
    return result | {"loader": sum(sizes) / elapsed}


def trained_reader(name: str, samples: str, overrides: dict[str, Any]) -> dict[str, float]:
    """A shipped or a Hugging Face reader, with its F1 on the questions that all have answered."""
    from qanet_plugin import Reader
    from qanet_plugin.metrics.answer_scores import exact_and_f1

    device = -1 if overrides.get("model.int8") else CUDA_DEVICE
    reader, answered = Reader.load(name, overrides=overrides, cuda_device=device), []

    def answer(lines: list[dict]) -> None:
        predicted = reader.answer_batch([(line["question"], line["passage"]) for line in lines])
        answered.append(list(zip(predicted, lines, strict=True)))

    result = _predict(answer, samples)
    shared = [pair for batch in answered[1:] for pair in batch][:SHARED_QUESTIONS]
    scores = (exact_and_f1(predicted.answer, line["gold"])[1] for predicted, line in shared)
    return result | {"f1": 100 * statistics.mean(scores)}


def packed_size(name: str) -> dict[str, float]:
    """An archive's, or a Hugging Face reader's with 8-bit matrices, compressed likewise."""
    from transformers import AutoModelForQuestionAnswering

    from qanet_plugin.archives.locating import SHIPPED

    if (archive := SHIPPED.get(name, Path(name))).is_file():
        return {"size_mib": archive.stat().st_size / 2**20}
    size = 0
    for weight in AutoModelForQuestionAnswering.from_pretrained(name).state_dict().values():
        if weight.dim() == 2:
            weight = (127 * weight / weight.abs().amax(1, keepdim=True)).round().to(torch.int8)
        size += len(zlib.compress(weight.numpy().tobytes()))
    return {"size_mib": size / 2**20}


def matrix_rate() -> dict[str, float]:
    """GFLOP/s on large float32 matrices: with PyTorch's default, and with its best library."""
    size = 2048
    a = torch.randn(size, size, device="cuda" if CUDA_DEVICE >= 0 else "cpu")
    products = {"default": partial(torch.mm, a, a)}
    if a.is_cpu and torch.backends.mkldnn.is_available():
        products["onednn"] = partial(torch.nn.functional.linear, a.to_mkldnn(), a.to_mkldnn())
    rates = {
        n: 2e-9 * size**3 / min(seconds(work) for _ in range(6)) for n, work in products.items()
    }
    return {"default_gflops": rates["default"], "best_gflops": max(rates.values())}
