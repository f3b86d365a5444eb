"""The graph of a QANet or a BiDAF."""

import tempfile
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.data.indexers import CasedWordIndexer, FirstCharactersIndexer
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError, import_extra
from qanet_plugin.models.onnx_attention import fused_attention
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.models.transformer.onnx_export import quantize
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.verifier.transformer import TransformerVerifier
from qanet_plugin.tensors import WindowTensors
from qanet_plugin.tools.packing import packed_vectors
from qanet_reader.exported import model_file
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
        evidence = self.model.forward_tensors(WindowTensors(words, **named))
        return *evidence.reading[:3], evidence.states.attention()


def _named(inputs: WindowTensors) -> dict[str, Tensor]:
    named = {k: v for k, v in inputs._asdict().items() if k not in ("running", "fields")}
    words = named.pop("words")
    return {f"{name}/{key}": t for name, parts in words.items() for key, t in parts.items()} | named


def graph_of(
    model: WindowModel,
    reader: SquadV2Reader,
    stored: dict[str, Tensor],
    *,
    int8: bool,
    portable: bool,
) -> tuple[Any, dict[str, Any], dict[str, str]]:
    """One that takes any batch size and any lengths, with its settings and its other metadata."""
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
    if set(map(type, reader.token_indexers.values())) - {CasedWordIndexer, FirstCharactersIndexer}:
        raise InputError(
            "This model cannot be exported: qanet_reader knows no other indexers than cased_word "
            "and first_characters."
        )
    inputs = _named(tensors)
    axes = {
        name: _AXES.get(name, ("words", f"{name} width")[: t.dim()]) for name, t in inputs.items()
    }
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        partial = Path(folder, "graph.onnx")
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
        onnx.save(graph, partial)
        _check(partial, model, reader)
        if int8:
            matrices = {
                w.name for w in graph.graph.initializer if sum(n >= 16 for n in w.dims) == 2
            }
            nodes = [node.name for node in graph.graph.node if matrices.intersection(node.input)]
            quantize(partial, ["MatMul"], nodes)
            graph = onnx.load(partial)
    return graph, *_vocabularies(model, reader, list(inputs))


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


def _vocabularies(
    model: SpanReader, reader: SquadV2Reader, names: list[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    windower, metadata = reader.windower, {}
    inputs: dict[str, dict[str, Any]] = {}
    for name in (name for name in names if "/" in name):
        indexer: Any = windower.indexers[name.rsplit("/", 1)[0]]
        inputs[name] = {"type": "cased_word"}
        if isinstance(indexer, FirstCharactersIndexer):
            inputs[name] = {"type": "first_characters", "max_length": indexer.max_length}
        entries = model.vocab.get_index_to_token_vocabulary(indexer.namespace)
        metadata[model_file.VOCABULARY + name] = "\n".join(entries[i] for i in range(len(entries)))
    return {"inputs": inputs}, metadata


def _check(path: Path, model: SpanReader, reader: SquadV2Reader) -> None:
    """Tracing fixes whatever a part computes in Python, such as a length, and says nothing."""
    texts = ["One came. Then two more came, and all three left by noon.", "Two.", "Not yet, no."]
    batch = reader.batch([Example(0, f"How many {text}", (text,)) for text in texts])
    arrays = {k: t.numpy() for k, t in _named(batch.tensors(model.vocab, model.device)).items()}
    try:
        exported = model_file.Graph(path, path).run(list(_OUTPUTS)[:3], arrays)
        expected = model.read(batch, None)[:3]
        torch.testing.assert_close(
            [*map(torch.as_tensor, exported)], expected, atol=0.01, rtol=0.001
        )
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise InputError(
            "This model cannot be exported: on other lengths, the graph does not give its results "
            f"({str(error).splitlines()[0]})."
        ) from None
