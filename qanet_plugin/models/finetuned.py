"""Carries on training from an archive, with new words."""

from pathlib import Path
from typing import Any, Optional

import torch
from allennlp.common import Params
from allennlp.common.params import remove_keys_from_params
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides

from qanet_plugin.archives.contents import Contents
from qanet_plugin.archives.known_keys import settings_of
from qanet_plugin.archives.loading import load_model, opened_archive
from qanet_plugin.errors import InputError
from qanet_plugin.models.from_files import WordVectorsFromFile
from qanet_plugin.models.precision import StoredModel
from qanet_plugin.models.read_verify import ReadVerify
from qanet_plugin.models.span_reader import SpanReader

_OWN_KEYS = ("type", "word_vectors", "reload_vectors")
# The first three would hide the newly fitted ones.
_NOT_INHERITED = (
    "threshold",
    "always_answer",
    "calibration",
    "teacher",
    "taught_prefix",
    "precision",
)


@Model.register("finetuned")
class Finetuned(StoredModel):
    """Builds the model of the archive `pretrained_file`, with that archive's weights.

    New words get their vectors from `word_vectors`. Any other key overrides the archive's setting.
    The archive's settings are copied into the new one, which then needs no other file.
    """

    default_predictor = SpanReader.default_predictor

    @staticmethod
    def settings_besides_arguments() -> dict[str, Any]:
        own = dict.fromkeys((*_OWN_KEYS, "pretrained_file"), Any)
        return (settings_of(SpanReader) or {}) | (settings_of(ReadVerify) or {}) | own

    @classmethod
    @overrides(check_signature=False)
    def from_params(
        cls, params: Params, vocab: Vocabulary, serialization_dir: str, **extras: Any
    ) -> Model:
        changes, run = params.as_dict(quiet=True), Contents(Path(serialization_dir))
        if not (source := changes.get("pretrained_file")):
            return _build(changes, run, vocab)
        with opened_archive(source) as base:
            trained = load_model(base.folder).model
            if not isinstance(trained, SpanReader | ReadVerify):
                raise InputError(
                    f"{source}: only a single span_reader, or a read_verify, can be fine-tuned."
                )
            settings = _settings(base.config()["model"], base)
            run.set_base({k: v for k, v in settings.items() if k not in _NOT_INHERITED}, base)
        model = _build(changes, run, trained.vocab)
        model.load_state_dict(trained.state_dict())
        model.tuned_threshold.fill_(trained.threshold)
        model.tuned_calibration.copy_(torch.tensor(trained.calibration))
        model.refits_calibration, model.first_decision = (
            True,
            (trained.threshold, model.calibration),
        )
        if isinstance(model, ReadVerify):  # Its reader is frozen, and keeps its words.
            if changes.get("reload_vectors"):
                raise InputError("finetuned: reload_vectors is for a span_reader.")
            model.keep_relevance()
            return model
        _add_words(model, vocab, changes.get("word_vectors"))
        if changes.get("reload_vectors"):
            vectors = model.network.words.word_vectors
            if not (isinstance(vectors, WordVectorsFromFile) and changes.get("word_vectors")):
                raise InputError(
                    "finetuned: reload_vectors needs word_vectors, and a reader of them."
                )
            vectors.reload(vocab, changes["word_vectors"])
        return model


def _settings(model: dict[str, Any], contents: Contents) -> dict[str, Any]:
    """The settings of a `span_reader`, from those of a model that may be `finetuned`."""
    if model.get("type", "finetuned") != "finetuned":
        return model
    if (base := contents.base_settings()) is None:
        raise InputError("finetuned needs a pretrained_file.")
    return base | {k: value for k, value in model.items() if k not in _OWN_KEYS}


def _build(
    changes: dict[str, Any], contents: Contents, vocab: Vocabulary
) -> SpanReader | ReadVerify:
    params = Params(_settings(changes, contents))
    remove_keys_from_params(params)
    model = Model.from_params(params, vocab=vocab, serialization_dir=str(contents.folder))
    if isinstance(model, ReadVerify):
        return model
    assert isinstance(model, SpanReader)
    # One config serves archives with and without characters, so it indexes both.
    model.network.words.embedder.register_forward_pre_hook(_only_embedded)
    return model


def _only_embedded(embedder: Any, inputs: tuple[dict[str, Any]]) -> tuple[dict[str, Any]]:
    return ({k: v for k, v in inputs[0].items() if hasattr(embedder, f"token_embedder_{k}")},)


def _add_words(model: SpanReader, vocab: Vocabulary, source: Optional[str]) -> None:
    model.vocab = vocab
    if isinstance(vectors := model.network.words.word_vectors, WordVectorsFromFile):
        vectors.extend_vocab(vocab, extension_pretrained_file=source)
    model.extend_embedder_vocab()
