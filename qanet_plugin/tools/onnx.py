"""Exports a reader as one ONNX file. docs/export.md has the format."""

import json
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.archives.loading import opened_archive
from qanet_plugin.archives.locating import english_words
from qanet_plugin.data import tokens
from qanet_plugin.data.indexers import CasedWordIndexer, FirstCharactersIndexer
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError, import_extra
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.verifier.transformer import TransformerVerifier
from qanet_plugin.predictors.onnx import (
    FINGERPRINT,
    ArchiveGraph,
    fingerprint,
    named_inputs,
)
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import PathOrStr
from qanet_plugin.tensors import WindowTensors
from qanet_plugin.tools.fusing import fused_attention
from qanet_plugin.tools.packing import packed_vectors
from qanet_reader.exported import model_file
from qanet_reader.files.writing import atomic_write
from qanet_reader.text.examples import Example

_OUTPUTS = {
    "start": ("batch", "passage"),
    "end": ("batch", "passage"),
    "no_answer": ("batch",),
    "attention": ("batch", "passage", "question"),
}
_AXES = {
    "passages": ("passages", "passage"),
    "passage_index": ("batch",),
    "questions": ("batch", "question"),
    **_OUTPUTS,
}


class _Graph(nn.Module):
    def __init__(self, model: SpanReader, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    @overrides(check_signature=False)
    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        named: dict[str, Any] = dict(zip(self.names, tensors, strict=True))
        words: dict[str, dict[str, Tensor]] = {}
        for name in self.names:
            if "/" in name:
                indexer, key = name.rsplit("/", 1)
                words.setdefault(indexer, {})[key] = named.pop(name)
        evidence = self.model.examine(WindowTensors(words, **named))
        return *evidence.reading[:3], evidence.states.attention()


def export(archive: PathOrStr, path: Path, *, int8: bool = False, portable: bool = False) -> None:
    """Write a graph that takes any batch size and any lengths."""
    with opened_archive(archive) as contents:
        loaded, stored = SpanReaderPredictor.load(contents.folder), contents.weights()
    model, reader = loaded.model, loaded.reader
    onnx = import_extra("onnx")
    if not isinstance(model, SpanReader) or isinstance(model.verifier, TransformerVerifier):
        raise InputError("Only a span_reader without a transformer verifier can be exported.")
    samples = [Example(0, "Who is it?", ("It is she who came.",)), Example(1, "When?", ("Now.",))]
    tensors = reader.batch(samples).tensors(model.vocab, model.device)
    if tensors.running or reader.makes_own_instances:
        raise InputError(
            "Only a reader whose indexers work word by word, and that has no fields of its own, "
            "can be exported."
        )
    kinds = set(map(type, reader.token_indexers.values()))
    if reader.windower.tokenizer_settings or kinds - {CasedWordIndexer, FirstCharactersIndexer}:
        raise InputError(
            "This model cannot be exported: qanet_reader knows no other tokenizer than squad_v2, "
            "and no other indexers than cased_word and first_characters."
        )
    inputs = named_inputs(tensors)
    axes = {
        name: _AXES.get(name, ("words", f"{name} width")[: t.dim()]) for name, t in inputs.items()
    }
    with atomic_write(path) as partial, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        with nullcontext() if portable else fused_attention(model):
            # The tracing exporter, because torch.export fixes the length of an LSTM's input.
            torch.onnx.export(
                _Graph(model, list(inputs)).eval(),
                tuple(inputs.values()),
                str(partial),
                dynamo=False,
                opset_version=17,
                input_names=list(inputs),
                output_names=list(_OUTPUTS),
                dynamic_axes={name: dict(enumerate(a)) for name, a in (axes | _OUTPUTS).items()},
            )
        graph = onnx.load(partial, format="protobuf")
        for name, (codes, basis) in packed_vectors(model, stored).items():
            _use_codes(graph, f"model.{name}", codes, basis)
        metadata = {FINGERPRINT: fingerprint(model), **_metadata(model, reader, list(inputs))}
        _save(graph, metadata, partial)
        _check(partial, model, reader)
        if int8:
            quantize = import_extra("onnxruntime.quantization").quantize_dynamic
            matrices = {
                w.name for w in graph.graph.initializer if sum(n >= 16 for n in w.dims) == 2
            }
            nodes = [node.name for node in graph.graph.node if matrices.intersection(node.input)]
            quantize(
                graph,
                partial,
                ["MatMul"],
                per_channel=True,
                reduce_range=True,
                nodes_to_quantize=nodes,
            )
            _save(onnx.load(partial, format="protobuf"), metadata, partial)


def _save(graph: Any, metadata: dict[str, str], path: Path) -> None:
    onnx = import_extra("onnx")
    onnx.helper.set_model_props(graph, metadata)
    onnx.save(graph, path, format="protobuf")


def _use_codes(model: Any, name: str, codes: Tensor, basis: Tensor) -> None:
    """Only the rows that are looked up are unpacked."""
    onnx, graph = import_extra("onnx"), model.graph
    users = [at for at, node in enumerate(graph.node) if name in node.input]
    if not users or any(graph.node[at].op_type != "Gather" for at in users):
        return
    graph.initializer.remove(next(weight for weight in graph.initializer if weight.name == name))
    for part, values in (("codes", codes), ("basis", basis)):
        graph.initializer.append(onnx.numpy_helper.from_array(values.numpy(), f"{name}.{part}"))
    for at in reversed(users):
        node, make = graph.node[at], onnx.helper.make_node
        vectors, rows, floats = (node.output[0] + end for end in ("", ".codes", ".floats"))
        node.input[0], node.output[0] = f"{name}.codes", rows
        graph.node.insert(at + 1, make("Cast", [rows], [floats], to=onnx.TensorProto.FLOAT))
        graph.node.insert(at + 2, make("MatMul", [floats, f"{name}.basis"], [vectors]))


def _metadata(model: SpanReader, reader: SquadV2Reader, names: list[str]) -> dict[str, str]:
    """All that `qanet_reader` needs besides the graph."""
    windower, metadata = reader.windower, {}
    inputs: dict[str, dict[str, Any]] = {}
    for name in (name for name in names if "/" in name):
        indexer: Any = windower.indexers[name.rsplit("/", 1)[0]]
        inputs[name] = {"type": "cased_word"}
        if isinstance(indexer, FirstCharactersIndexer):
            inputs[name] = {"type": "first_characters", "max_length": indexer.max_length}
        entries = model.vocab.get_index_to_token_vocabulary(indexer.namespace)
        metadata[model_file.VOCABULARY + name] = "\n".join(entries[i] for i in range(len(entries)))
    settings = {
        "format": model_file.FORMAT,
        "threshold": model.threshold,
        "always_answer": model.decision.always_answer,
        "calibration": model.calibration,
        "max_answer_length": model.max_answer_length,
        "text_version": windower.text_version,
        "window_size": windower.size,
        "window_overlap": windower.overlap,
        "max_question_length": windower.max_question_length,
        "inputs": inputs,
        "tokenizer": tokens.rules(),
    }
    metadata[model_file.SETTINGS] = json.dumps(settings)
    return metadata | {model_file.ENGLISH: "\n".join(sorted(english_words()))}


def _check(path: Path, model: SpanReader, reader: SquadV2Reader) -> None:
    """Tracing fixes whatever a part computes in Python, such as a length, and says nothing."""
    texts = ["One came. Then two more came, and all three left by noon.", "Two.", "Not yet, no."]
    batch = reader.batch([Example(0, f"How many {text}", (text,)) for text in texts])
    runtime = ArchiveGraph(str(path), model)
    try:
        exported, expected = runtime.read(batch, None), model.read(batch, None)
        torch.testing.assert_close(exported[:3], expected[:3], atol=0.01, rtol=0.001)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise InputError(
            "This model cannot be exported: on other lengths, the graph does not give its results "
            f"({str(error).splitlines()[0]})."
        ) from None
