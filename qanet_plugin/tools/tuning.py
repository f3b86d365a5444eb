"""Writes new archives whose threshold is fitted to labelled data."""

from collections.abc import Sequence
from dataclasses import replace

from allennlp.common import Params
from allennlp.data import Vocabulary
from allennlp.models import Model

from qanet_plugin.archives.contents import Contents, empty_archive
from qanet_plugin.archives.loading import load_model, opened_archive
from qanet_plugin.archives.locating import files_of, locate
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.errors import InputError
from qanet_plugin.metrics.answer_scores import Outcome, outcome_of
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_plugin.metrics.thresholds import fit_threshold, threshold_for_precision
from qanet_plugin.metrics.uncertainty import calibration, fit_calibration, fit_logistic
from qanet_plugin.models.deciding import UNCALIBRATED
from qanet_plugin.models.read_verify import ReadVerify
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_reader.decoding.answers import declines
from qanet_reader.decoding.predictions import Prediction
from qanet_reader.decoding.verification import DECISION_FEATURES
from qanet_reader.pipeline import Decision
from qanet_reader.text.examples import Example


def tune(
    archive: str,
    data: str,
    output: str,
    *,
    threshold: float | None = None,
    precision: float | None = None,
    calibrate: bool = False,
    keep_decision: bool = False,
    cuda_device: int | None = None,
) -> dict[str, float]:
    """Copy an archive with a new threshold, and return its metrics on the data."""
    refuse_to_overwrite([output], [*files_of(archive), data])
    examples = read_examples(data)
    with opened_archive(archive) as contents:
        return _fit_and_write(
            contents, examples, output, cuda_device, precision, calibrate, threshold, keep_decision
        )


def build_ensemble(
    members: Sequence[str], data: str, output: str, *, cuda_device: int | None = None
) -> dict[str, float]:
    """Write one archive that averages the others, and return its metrics on the data."""
    sources = [str(locate(archive)) for archive in members]
    refuse_to_overwrite([output], [data, *(f for m in members for f in files_of(m))])
    examples = read_examples(data)
    with empty_archive() as contents:
        files = {str(index): {"pretrained_file": path} for index, path in enumerate(sources)}
        model = Model.from_params(
            Params({"type": "reader_ensemble", "members": files}),
            vocab=Vocabulary(),
            serialization_dir=str(contents.folder),
        )
        # The first member says how to cut windows and batches. Each member indexes them itself.
        first = contents.member("0")
        kept = ("reader", "loader", "evaluation")
        config = {key: value for key, value in first.config().items() if key.endswith(kept)}
        for key in ("dataset_reader", "validation_dataset_reader"):
            config.get(key, {}).pop("token_indexers", None)
        config["model"] = {
            "type": "reader_ensemble",
            "members": {name: {} for name in files},
            "max_answer_length": model.max_answer_length,
        }
        contents.set_config(config)
        contents.add_transformers(first)
        contents.set_vocabulary(model.vocab)
        contents.set_weights(model.state_dict())
        return _fit_and_write(contents, examples, output, cuda_device)


def _best_spans(predictor: SpanReaderPredictor, examples: list[Example]) -> list[Prediction]:
    forced = [replace(example, always_answer=True) for example in examples]
    return predictor.pipeline.answer(forced, progress=True)


def _outcomes(
    best_spans: list[Prediction], examples: list[Example], decision: Decision
) -> list[Outcome]:
    """As the decision would make them."""
    outcomes = []
    for p, example in zip(best_spans, examples, strict=True):
        answer = "" if declines(p, decision.threshold, decision.min_score) else p.answer
        outcomes.append(outcome_of(replace(p, answer=answer), example, decision))
    return outcomes


def _fit_decision(predictor: SpanReaderPredictor, examples: list[Example]) -> dict[str, float]:
    """A logistic regression of "no answer" on what both networks make of the best excerpt."""
    pairs = zip(predictor.pipeline.answer(examples, progress=True), examples, strict=True)
    rows = [(p.excerpts[0].features, not example.answers) for p, example in pairs if p.excerpts]
    names = [name for name in DECISION_FEATURES if name != "bias"]
    weights, bias = fit_logistic(
        [[f[name] for name in names] for f, _ in rows], [r[1] for r in rows]
    )
    return dict(zip(names, weights, strict=True), bias=bias)


def _fit_and_write(
    contents: Contents,
    examples: list[Example],
    output: str,
    cuda_device: int | None,
    precision: float | None = None,
    calibrate: bool = False,
    threshold: float | None = None,
    keep_decision: bool = False,
) -> dict[str, float]:
    archive = load_model(contents.folder, cuda_device)
    predictor = SpanReaderPredictor(archive.model, archive.validation_dataset_reader)
    if keep_decision and not (calibrate and isinstance(predictor.model, ReadVerify)):
        raise InputError("--keep-decision needs --calibrate, and a model of type read_verify.")
    config = contents.config()
    settings, earlier = config["model"], predictor.model.decision
    if calibrate:
        predictor.model.calibration = UNCALIBRATED
        if isinstance(predictor.model, ReadVerify) and not keep_decision:
            settings["decision"] = _fit_decision(predictor, examples)
            predictor.model.settings = replace(
                predictor.model.settings, decision=settings["decision"]
            )
        else:
            uncalibrated = _outcomes(_best_spans(predictor, examples), examples, earlier)
            predictor.model.calibration = fit_calibration(uncalibrated)
        settings["calibration"] = predictor.model.calibration
    spans = _best_spans(predictor, examples)
    outcomes, fitted = _outcomes(spans, examples, earlier), {}
    if precision is not None:
        threshold = threshold_for_precision(outcomes, precision, earlier.threshold)
    elif threshold is None:
        f1, threshold = fit_threshold(outcomes, earlier.threshold)
        fitted = {"best_f1": f1, "best_threshold": threshold}

    # The stored weights are changed, and not the model's, so that packed vectors stay packed.
    weights = contents.weights()
    weights["tuned_threshold"].fill_(threshold)
    contents.set_weights(weights)
    for override in ("threshold", "always_answer"):  # Either would hide the new threshold.
        settings.pop(override, None)
    contents.set_config(config)
    contents.save(output)

    decided = _outcomes(spans, examples, replace(earlier, threshold=threshold))
    given = [item.f1 * item.has_answer for item in decided if item.answered]
    return {
        "threshold": threshold,
        "answered": len(given),
        "precision": 100 * sum(given) / max(1, len(given)),
        "calibration_error": float(calibration(outcomes)[1]),
        **summarize(decided),
        **fitted,
    }
