"""Exports a reader's network to ONNX."""

import warnings
from pathlib import Path
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.data.tensors import WindowTensors
from qanet_plugin.errors import InputError
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.verifiers.transformer import TransformerVerifier
from qanet_plugin.predictors.onnx import (
    FINGERPRINT,
    OnnxRuntime,
    fingerprint,
    import_extra,
    named_inputs,
)
from qanet_plugin.storage import atomic_write
from qanet_reader.text.examples import Example

_OUTPUTS = {"start": ("batch", "passage"), "end": ("batch", "passage"), "no_answer": ("batch",)}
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
        return self.model.examine(WindowTensors(words, **named)).reading[:3]


def export(model: WindowModel, reader: SquadV2Reader, path: Path, *, int8: bool = False) -> None:
    """Write a graph that takes any batch size and any lengths."""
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
    inputs = named_inputs(tensors)
    axes = {
        name: _AXES.get(name, ("words", f"{name} width")[: t.dim()]) for name, t in inputs.items()
    }
    with atomic_write(path) as partial, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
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
        _sign(partial, model)
        _check(partial, model, reader)
        if int8:
            quantize = import_extra("onnxruntime.quantization").quantize_dynamic
            graph = onnx.load(partial, format="protobuf")
            matrices = {
                w.name for w in graph.graph.initializer if sum(n >= 16 for n in w.dims) == 2
            }
            nodes = [node.name for node in graph.graph.node if matrices.intersection(node.input)]
            quantize(graph, partial, ["MatMul"], per_channel=True, nodes_to_quantize=nodes)
            _sign(partial, model)


def _sign(path: Path, model: SpanReader) -> None:
    onnx = import_extra("onnx")
    graph = onnx.load(path, format="protobuf")
    onnx.helper.set_model_props(graph, {FINGERPRINT: fingerprint(model)})
    onnx.save(graph, path, format="protobuf")


def _check(path: Path, model: SpanReader, reader: SquadV2Reader) -> None:
    """Tracing fixes whatever a part computes in Python, such as a length, and says nothing."""
    texts = ["One came. Then two more came, and all three left by noon.", "Two.", "Not yet, no."]
    batch = reader.batch([Example(0, f"How many {text}", (text,)) for text in texts])
    runtime = OnnxRuntime(str(path), model)
    try:
        found, expected = runtime.read(batch, None), model.read(batch, None)
        torch.testing.assert_close(found[:3], expected[:3], atol=0.01, rtol=0.001)
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise InputError(
            "This model cannot be exported: on other lengths, the graph does not give its results "
            f"({str(error).splitlines()[0]})."
        ) from None
