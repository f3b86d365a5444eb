"""Carries on training from an archive, with new words."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Optional

from allennlp.common import Params
from allennlp.common.params import remove_keys_from_params
from allennlp.data import Instance, Vocabulary
from allennlp.models import Model, archival
from overrides import overrides

from qanet_plugin.data.files import archive_file
from qanet_plugin.data.word_vectors import WordVectors
from qanet_plugin.errors import InputError
from qanet_plugin.models.span_reader import SpanReader

_BASE = "base_model.json"


@Vocabulary.register("extend_archive", constructor="from_archive_and_instances")
class ExtendedVocabulary(Vocabulary):
    """An archive's vocabulary, followed by the new words of the data."""

    @classmethod
    def from_archive_and_instances(
        cls, instances: Iterable[Instance], pretrained_file: str
    ) -> Vocabulary:
        with archival.extracted_archive(archive_file(pretrained_file)) as folder:
            return Vocabulary.from_files_and_instances(instances, str(Path(folder, "vocabulary")))


@Model.register("finetuned")
class Finetuned(Model):
    """Builds the `span_reader` of the archive `pretrained_file`, with that archive's weights.

    New words get their vectors from `word_vectors`. Any other key overrides the archive's setting.
    The archive's settings are copied into the new one, which then needs no other file.
    """

    @classmethod
    @overrides(check_signature=False)
    def from_params(
        cls, params: Params, vocab: Vocabulary, serialization_dir: str, **extras: Any
    ) -> Model:
        changes = params.as_dict(quiet=True)
        base = Path(serialization_dir, _BASE)
        if source := changes.get("pretrained_file"):
            with archival.extracted_archive(archive_file(source)) as folder:
                trained = archival.load_archive(folder).model
                if not isinstance(trained, SpanReader):
                    raise InputError(f"{source}: only a single span_reader can be fine-tuned.")
                config = json.loads(Path(folder, archival.CONFIG_NAME).read_text())
                base.write_text(json.dumps(_settings(config["model"], Path(folder))))
            model = _build(changes, Path(serialization_dir), trained.vocab)
            model.load_state_dict(trained.state_dict())
            _add_words(model, vocab, changes.get("word_vectors"))
            return model
        if not base.exists():
            raise InputError(
                f'finetuned needs a pretrained_file, and include_in_archive: ["{_BASE}"].'
            )
        return _build(changes, Path(serialization_dir), vocab)


def _settings(model: dict[str, Any], folder: Path) -> dict[str, Any]:
    """The settings of a `span_reader`, from those of a model that may be `finetuned`."""
    if model.get("type", "finetuned") != "finetuned":
        return model
    changes = {key: value for key, value in model.items() if key not in ("type", "word_vectors")}
    return json.loads((folder / _BASE).read_text()) | changes


def _build(changes: dict[str, Any], folder: Path, vocab: Vocabulary) -> SpanReader:
    params = Params(_settings(changes, folder))
    remove_keys_from_params(params)
    model = Model.from_params(params, vocab=vocab, serialization_dir=str(folder))
    assert isinstance(model, SpanReader)
    # One config serves archives with and without characters, so it indexes both.
    model.network.words.register_forward_pre_hook(_only_embedded)
    return model


def _only_embedded(encoder: Any, inputs: tuple[dict[str, Any]]) -> tuple[dict[str, Any]]:
    embedder, (words,) = encoder.embedder, inputs
    return ({k: v for k, v in words.items() if hasattr(embedder, f"token_embedder_{k}")},)


def _add_words(model: SpanReader, vocab: Vocabulary, source: Optional[str]) -> None:
    model.vocab = vocab
    if isinstance(vectors := model.network.words.word_vectors, WordVectors):
        vectors.extend_vocab(vocab, extension_pretrained_file=source)
    model.extend_embedder_vocab()
