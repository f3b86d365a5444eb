"""Writes new archives whose threshold is fitted to labelled data."""

import json
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model, archival

from qanet_plugin.data.examples import Example
from qanet_plugin.data.files import local_path, refuse_to_overwrite
from qanet_plugin.data.squad_files import read_examples
from qanet_plugin.metrics.answer_scores import outcome
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_plugin.metrics.thresholds import best_threshold, threshold_for_precision
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage import atomic_write


def _archive_file(path: str) -> Path:
    found = local_path(path)
    return local_path(found / "model.tar.gz") if found.is_dir() else found


def tune(
    archive: str, data: str, output: str, *, precision: float | None = None, cuda_device: int = -1
) -> dict[str, float]:
    """Copy an archive with a new threshold, and return its metrics on the data."""
    source = _archive_file(archive)
    refuse_to_overwrite(output, [str(source), data])
    examples = read_examples(data)
    with archival.extracted_archive(source) as folder:
        return _tune_and_pack(Path(folder), examples, output, precision, cuda_device)


def build_ensemble(
    archives: Sequence[str], data: str, output: str, *, cuda_device: int = -1
) -> dict[str, float]:
    """Write one archive that averages the others, and return its metrics on the data."""
    sources = [str(_archive_file(archive)) for archive in archives]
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
        return _tune_and_pack(folder, examples, output, None, cuda_device)


def _tune_and_pack(
    folder: Path, examples: list[Example], output: str, precision: float | None, cuda_device: int
) -> dict[str, float]:
    archive = archival.load_archive(folder, cuda_device)
    predictor = SpanReaderPredictor(archive.model, archive.validation_dataset_reader)
    found = predictor.answer_all([replace(example, always_answer=True) for example in examples])
    cases = [
        (e.gold_texts, p.answer, p.no_answer_probability)
        for e, p in zip(examples, found, strict=True)
    ]
    outcomes = [outcome(span, gold, span, probability) for gold, span, probability in cases]
    if precision is None:
        threshold = best_threshold(outcomes)[1]
    else:
        threshold = threshold_for_precision(outcomes, precision)

    predictor.model.tuned_threshold.fill_(threshold)
    torch.save(archive.model.cpu().state_dict(), folder / "weights.th")
    for override in ("threshold", "always_answer"):  # Either would hide the new threshold.
        archive.config.params["model"].pop(override, None)
    archive.config.to_file(str(folder / archival.CONFIG_NAME))
    with atomic_write(output) as partial, tarfile.open(partial, "w:gz", compresslevel=1) as tar:
        for entry in sorted(folder.iterdir()):
            tar.add(entry, arcname=entry.name)

    decided = [outcome(span if p <= threshold else "", gold, span, p) for gold, span, p in cases]
    given = [item.f1 * item.has_answer for item in decided if item.answered]
    return {
        "threshold": threshold,
        "answered": len(given),
        "precision": 100 * sum(given) / max(1, len(given)),
        **summarize(decided),
    }
