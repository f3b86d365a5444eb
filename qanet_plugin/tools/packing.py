"""Makes an archive small. Nearly all of it is word vectors, or a verifier's matrices."""

import os

import torch
from torch import Tensor, nn

from qanet_plugin.archives.contents import Contents
from qanet_plugin.archives.loading import load_model, opened_archive
from qanet_plugin.archives.locating import SHIPPED, files_of, locate
from qanet_plugin.data.indexers import CasedWordIndexer
from qanet_plugin.errors import InputError
from qanet_plugin.models.member import Member
from qanet_plugin.models.read_verify import ReadVerify
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.embedders.word_vectors import WordVectors
from qanet_plugin.modules.extractive import rounded_rows
from qanet_plugin.modules.verifier.pooled import PooledVerifier
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_plugin.storage.weights import fingerprint
from qanet_reader.exported.loading import SHIPPED as RUNTIME_MODELS
from qanet_reader.text.arrays import UNKNOWN


def pack(archive: str, output: str, *, bits: int = 6) -> dict[str, float]:
    """Copy an archive with its vectors as integers of `bits` bits, and say what it holds."""
    if not 2 <= bits <= 8:
        raise InputError(f"The number of bits must be from 2 to 8, not {bits}.")
    source = locate(archive)
    refuse_to_overwrite([output], files_of(archive))
    with opened_archive(source) as contents:
        loaded = SpanReaderPredictor.load(contents.folder)
        if isinstance(loaded.model, ReadVerify):
            _pack_verifier(loaded.model, contents, bits)
            contents.save(output, compression=9)
            return {"mebibytes": os.path.getsize(output) / 2**20}
        model, indexer = loaded.model, loaded.reader.token_indexers.get("tokens")
        vectors = model.network.words.word_vectors if isinstance(model, SpanReader) else None
        if not isinstance(vectors, WordVectors) or not isinstance(indexer, CasedWordIndexer):
            raise InputError(
                f"{source}: only a span_reader with word_vectors and cased_word can be packed."
            )
        assert isinstance(model, SpanReader)
        known = model.vocab.get_token_to_index_vocabulary(indexer.namespace)
        kept = _words_that_matter(known, vectors.weight)
        codes, basis = _quantize(
            vectors.weight[[known[word] for word in kept]], _directions_read(model, vectors), bits
        )

        weights = model.state_dict()
        name = next(name for name, module in model.named_modules() if module is vectors)
        del weights[f"{name}.weight"]
        weights.update({f"{name}.codes": codes, f"{name}.basis": basis})
        contents.set_weights(weights)
        contents.set_words(indexer.namespace, kept)
        contents.save(output, compression=9)
    return {
        "word_vectors": len(kept) - 2,
        "dimensions": len(basis),
        "mebibytes": os.path.getsize(output) / 2**20,
    }


def shipped_name(member: Member) -> str | None:
    """The name under which the runtime has this very reader, if it does."""
    if member.shipped:
        return member.shipped if member.shipped in RUNTIME_MODELS else None
    shipped = load_model(SHIPPED["qanet-distilled"]).model
    is_same = (fingerprint(shipped), shipped.calibration) == (
        fingerprint(member.model),
        member.model.calibration,
    )
    return "qanet-distilled" if is_same else None


def _pack_verifier(model: ReadVerify, contents: Contents, bits: int) -> None:
    """Its tables get `bits`, and its matrices the 7 bits that an exported model has."""
    weights = contents.weights()
    for name, module in model.verifier.named_modules(prefix="verifier"):
        if levels := _levels(module, bits):
            codes, steps = rounded_rows(module.weight.detach(), levels)
            weights.pop(f"{name}.weight", None)
            weights |= {f"{name}.weight.codes": codes, f"{name}.weight.steps": steps}
    if name := shipped_name(model.reader) or "":
        weights = {key: weight for key, weight in weights.items() if not key.startswith("reader.")}
        config = contents.config()
        config["model"]["reader"] = {"shipped": name}
        contents.set_config(config)
        contents.remove_member("reader")
    contents.set_weights(weights)


def _levels(module: nn.Module, bits: int) -> int:
    if isinstance(module, nn.Embedding) and module.num_embeddings > 1000:
        return 2 ** (bits - 1) - 1
    return 64 if isinstance(module, nn.Linear) and min(module.weight.shape) >= 16 else 0


def packed_vectors(
    model: SpanReader, stored: dict[str, Tensor]
) -> dict[str, tuple[Tensor, Tensor]]:
    """Codes and a basis, by the weight's name: those that are stored, or else of 16 bits."""
    if not isinstance(vectors := model.network.words.word_vectors, WordVectors):
        return {}
    name = next(name for name, module in model.named_modules() if module is vectors)
    if f"{name}.codes" in stored:
        return {f"{name}.weight": (stored[f"{name}.codes"], stored[f"{name}.basis"])}
    return {f"{name}.weight": _quantize(vectors.weight, _directions_read(model, vectors), 16)}


def _words_that_matter(known: dict[str, int], vectors: Tensor) -> list[str]:
    """Padding, the unknown word, and each word whose fallback has another vector."""
    fallbacks = [
        UNKNOWN if word == word.lower() else known.get(word.lower(), UNKNOWN) for word in known
    ]
    differs = (vectors != vectors[fallbacks]).any(1).tolist()
    return [word for word, row in known.items() if row <= UNKNOWN or differs[row]]


def _directions_read(model: SpanReader, vectors: WordVectors) -> Tensor:
    """Orthonormal rows that span all that the model can see of a word vector."""
    words, width = model.network.words, vectors.get_output_dim()
    if not words.project_first or type(model.verifier) not in (PooledVerifier, type(None)):
        return torch.eye(width)
    # AllenNLP concatenates the embeddings in the order of their names.
    embedders = sorted(words.embedder.named_children())
    before = embedders[: [embedder for _, embedder in embedders].index(vectors)]
    first = sum(embedder.get_output_dim() for _, embedder in before)  # type: ignore[operator]
    projection = words.projection.weight[:, first : first + width].detach()
    return torch.linalg.svd(projection, full_matrices=False).Vh


def _quantize(vectors: Tensor, directions: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Whole-number codes and a basis, whose product is close to the vectors in those directions."""
    coordinates = vectors @ directions.T
    steps = coordinates.abs().amax(0).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
    # The codes take a byte each, and gzip removes the unused bits.
    kind = torch.int8 if bits <= 8 else torch.int16
    return (coordinates / steps).round().to(kind), directions * steps.unsqueeze(1)
