"""Writes new archives whose threshold is fitted to labelled data."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model, archival

from qanet_plugin.data.examples import Example
from qanet_plugin.data.files import archive_file, refuse_to_overwrite
from qanet_plugin.data.squad_files import read_examples
from qanet_plugin.metrics.answer_scores import Outcome, outcome
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_plugin.metrics.thresholds import best_threshold, threshold_for_precision
from qanet_plugin.metrics.uncertainty import calibration, fit_calibration
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage import write_archive


def tune(
    archive: str,
    data: str,
    output: str,
    *,
    precision: float | None = None,
    calibrate: bool = False,
    cuda_device: int = -1,
) -> dict[str, float]:
    """Copy an archive with a new threshold, and return its metrics on the data."""
    source = archive_file(archive)
    refuse_to_overwrite(output, [str(source), data])
    examples = read_examples(data)
    with archival.extracted_archive(source) as folder:
        return _fit_and_write(Path(folder), examples, output, cuda_device, precision, calibrate)


def build_ensemble(
    archives: Sequence[str], data: str, output: str, *, cuda_device: int = -1
) -> dict[str, float]:
    """Write one archive that averages the others, and return its metrics on the data."""
    sources = [str(archive_file(archive)) for archive in archives]
    refuse_to_overwrite(output, [*sources, data])
    examples = read_examples(data)
    with tempfile.TemporaryDirectory() as name:
        folder, vocab = Path(name), Vocabulary()
        members = {str(index): {"pretrained_file": path} for index, path in enumerate(sources)}
        model = Model.from_params(
            Params({"type": "reader_ensemble", "members": members}),
            vocab=vocab,
            serialization_dir=name,
        )
        # The first member says how to cut windows and batches.
        first = json.loads((folder / "members" / "0" / archival.CONFIG_NAME).read_text())
        config = {k: v for k, v in first.items() if k.endswith(("reader", "loader", "evaluation"))}
        config["model"] = {
            "type": "reader_ensemble",
            "members": {str(index): {} for index in range(len(sources))},
            "max_answer_length": model.max_answer_length,
        }
        Params(config).to_file(str(folder / archival.CONFIG_NAME))
        vocab.save_to_files(str(folder / "vocabulary"))
        torch.save(model.state_dict(), folder / "weights.th")
        return _fit_and_write(folder, examples, output, cuda_device)


def _always_answering(
    predictor: SpanReaderPredictor, examples: list[Example]
) -> tuple[list[str], list[Outcome]]:
    found = predictor.answer_all([replace(example, always_answer=True) for example in examples])
    outcomes = [
        outcome(p.answer, e.gold_texts, p.answer, p.no_answer_probability)
        for e, p in zip(examples, found, strict=True)
    ]
    return [prediction.answer for prediction in found], outcomes


def _fit_and_write(
    folder: Path,
    examples: list[Example],
    output: str,
    cuda_device: int,
    precision: float | None = None,
    calibrate: bool = False,
) -> dict[str, float]:
    archive = archival.load_archive(folder, cuda_device)
    predictor = SpanReaderPredictor(archive.model, archive.validation_dataset_reader)
    settings = archive.config.params["model"]
    if calibrate:
        predictor.model.calibration = (1.0, 0.0)
        fitted = fit_calibration(_always_answering(predictor, examples)[1])
        predictor.model.calibration = settings["calibration"] = fitted
    spans, outcomes = _always_answering(predictor, examples)
    if precision is None:
        threshold = best_threshold(outcomes)[1]
    else:
        threshold = threshold_for_precision(outcomes, precision)

    # The stored weights are changed, and not the model's, so that packed vectors stay packed.
    weights = torch.load(folder / "weights.th", map_location="cpu", weights_only=True)
    weights["tuned_threshold"].fill_(threshold)
    torch.save(weights, folder / "weights.th")
    for override in ("threshold", "always_answer"):  # Either would hide the new threshold.
        settings.pop(override, None)
    archive.config.to_file(str(folder / archival.CONFIG_NAME))
    write_archive(folder, output)

    probabilities = [item.no_answer_probability or 0.0 for item in outcomes]
    decided = [
        outcome(span if p <= threshold else "", example.gold_texts, span, p)
        for example, span, p in zip(examples, spans, probabilities, strict=True)
    ]
    given = [item.f1 * item.has_answer for item in decided if item.answered]
    return {
        "threshold": threshold,
        "answered": len(given),
        "precision": 100 * sum(given) / max(1, len(given)),
        "calibration_error": float(calibration(outcomes)[1]),
        **summarize(decided),
    }
