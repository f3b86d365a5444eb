"""The measurements. Each runs in a process of its own, and imports only what it measures."""

import json
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.measure import CUDA_DEVICE, ROOT, peak_megabytes, seconds, seconds_since_launch

PREDICT_BATCH = 64
PEER_GROUP = 8
RANDOM_VECTORS = {"type": "embedding", "embedding_dim": 300, "trainable": False}


def build_trainer(
    config: str, data: str, overrides: dict[str, Any], folder: str
) -> tuple[Any, Any]:
    from allennlp.commands.train import TrainModel
    from allennlp.common import Params
    from allennlp.common.util import prepare_environment
    from allennlp.data import DatasetReader

    settings: dict[str, Any] = {
        "train_data_path": data,
        "validation_data_path": None,
        "vocabulary": {},
        "model.text_field_embedder.token_embedders.tokens": RANDOM_VECTORS,
    }
    if config.startswith("peer/"):
        import allennlp_models.rc  # noqa: F401

        path, variables = ROOT / "benchmarks/peer.jsonnet", {"PEER": config.removeprefix("peer/")}
    else:
        path, variables = ROOT / f"training_configs/{config}.jsonnet", {}
        settings["data_loader.batch_size"] = 32
    params = Params.from_file(path, settings | overrides, variables)
    params.pop("evaluation", None)
    prepare_environment(params)
    reader = params.get("validation_dataset_reader", params["dataset_reader"]).duplicate()
    trainer: Any = TrainModel.from_params(params, serialization_dir=folder, local_rank=0).trainer
    for callback in trainer._callbacks:
        callback.on_start(trainer)
    return trainer, DatasetReader.from_params(reader)


def count_questions(trainer: Any) -> list[int]:
    """A list that gains the size of each batch that the trainer reads."""
    sizes, outputs = list[int](), trainer.batch_outputs

    def counting(batch: dict[str, Any], for_training: bool) -> Any:
        sizes.append(len(batch["labels"].spans if "labels" in batch else batch["metadata"]))
        return outputs(batch, for_training)

    trainer.batch_outputs = counting
    return sizes


def _first_step(trainer: Any) -> None:
    trainer.batch_outputs(next(iter(trainer.data_loader)), for_training=True)["loss"].backward()


def _in_sorted_groups(answer: Callable[[list[dict]], object], lines: list[dict]) -> object:
    """The peers pad a batch to its longest passage, and are much faster on small, even groups."""
    ordered = sorted(lines, key=lambda line: len(line["passage"]))
    return [answer(ordered[i : i + PEER_GROUP]) for i in range(0, len(ordered), PEER_GROUP)]


def _predict(answer: Callable[[list[dict]], object], samples: str) -> dict[str, float]:
    warm_up, lines = (
        json.loads(Path(samples, f"{n}.json").read_text()) for n in ("warm_up", "predict")
    )
    answer(warm_up)
    ready = seconds_since_launch()
    batches = [
        lines[first : first + PREDICT_BATCH] for first in range(0, len(lines), PREDICT_BATCH)
    ]
    elapsed = seconds(lambda: [answer(batch) for batch in batches])
    # A word is added, so that no text has been seen before.
    alone = [{**line, "passage": f"{line['passage']} {n}"} for n, line in enumerate(lines[::16])]
    return {
        "predict": len(lines) / elapsed,
        "latency_ms": 1000 * statistics.median(seconds(partial(answer, [line])) for line in alone),
        "ready_s": ready,
        "predict_memory_mb": peak_megabytes(),
    }


def train_and_predict(config: str, samples: str, overrides: dict[str, Any]) -> dict[str, float]:
    """Whole epochs of the trainer on the sample, then the predictor from text to answers."""
    from allennlp.predictors import Predictor

    data = Path(samples, "train.json")
    with tempfile.TemporaryDirectory() as folder:
        trainer, reader = build_trainer(config, str(data), overrides, folder)
        result = {
            "start_up_s": seconds_since_launch(),
            "first_step_s": seconds(partial(_first_step, trainer)),
        }
        epochs: list[float] = []
        while sum(epochs) < 3:
            epochs.append(seconds(partial(trainer._train_epoch, len(epochs))))
    questions = sum(len(p["qas"]) for p in json.loads(data.read_text())["data"][0]["paragraphs"])
    result |= {"train": questions * len(epochs) / sum(epochs), "train_memory_mb": peak_megabytes()}
    predictor = Predictor.by_name(trainer.model.default_predictor)(trainer.model, reader)
    answer: Callable[[list[dict]], object] = predictor.predict_batch_json
    if config.startswith("peer/"):
        answer = partial(_in_sorted_groups, answer)
    predicting = _predict(answer, samples)
    return result | {name: predicting[name] for name in ("predict", "latency_ms")}


def whole_file(data: str) -> dict[str, float]:
    """From launch to the end of `qanet`'s first step, and then the loader alone for an epoch."""
    with tempfile.TemporaryDirectory() as folder:
        trainer, _ = build_trainer("qanet", data, {}, folder)
        _first_step(trainer)
    result = {"to_first_step_s": seconds_since_launch(), "memory_mb": peak_megabytes()}
    sizes: list[int] = []
    elapsed = seconds(lambda: sizes.extend(len(b["labels"].spans) for b in trainer.data_loader))
    return result | {"loader": sum(sizes) / elapsed}


def trained_archive(archive: str, samples: str, onnx: str | None = None) -> dict[str, float]:
    from qanet_plugin import Reader

    reader = Reader.load(archive, onnx=onnx, cuda_device=-1 if onnx else CUDA_DEVICE)

    def answer(lines: list[dict]) -> object:
        return reader.answer_batch([(line["question"], line["passage"]) for line in lines])

    return _predict(answer, samples) | {"size_mb": Path(onnx or archive).stat().st_size / 2**20}


def download(name: str) -> dict[str, float]:
    from transformers import AutoModelForQuestionAnswering

    return {"parameters": AutoModelForQuestionAnswering.from_pretrained(name).num_parameters()}


def transformer(name: str, samples: str) -> dict[str, float]:
    """A Hugging Face reader, with windows for long passages and the cheapest possible decoding."""
    from transformers import AutoModelForQuestionAnswering, AutoTokenizer

    device = "cuda" if CUDA_DEVICE >= 0 else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = (
        AutoModelForQuestionAnswering.from_pretrained(name, dtype=torch.float32).to(device).eval()
    )

    @torch.inference_mode()
    def answer(lines: list[dict]) -> object:
        inputs = tokenizer(
            [line["question"] for line in lines],
            [line["passage"] for line in lines],
            padding=True,
            truncation="only_second",
            max_length=384,
            stride=128,
            return_overflowing_tokens=True,
            return_tensors="pt",
        ).to(device)
        output = model(inputs["input_ids"], attention_mask=inputs["attention_mask"])
        starts, ends = output.start_logits.argmax(1), output.end_logits.argmax(1)
        spans = zip(inputs["input_ids"], starts, ends, strict=True)
        return [tokenizer.decode(ids[start : end + 1]) for ids, start, end in spans]

    size = sum(parameter.nbytes for parameter in model.parameters()) / 2**20
    return _predict(partial(_in_sorted_groups, answer), samples) | {"size_mb": size}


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
