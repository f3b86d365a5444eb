"""Exports a reader's network to ONNX, and runs it under ONNX Runtime."""

import hashlib
import importlib
import warnings
from pathlib import Path
from types import ModuleType
from typing import Optional

import torch
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.data.batches import Labels, QuestionBatch, WindowTensors
from qanet_plugin.data.examples import Example
from qanet_plugin.data.files import local_path
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.transformer_verifier import TransformerVerifier
from qanet_plugin.modules.verifier import Reading
from qanet_plugin.storage import atomic_write

_OUTPUTS = {"start": ("batch", "passage"), "end": ("batch", "passage"), "no_answer": ("batch",)}
_AXES = {
    "passages": ("passages", "passage"),
    "passage_index": ("batch",),
    "questions": ("batch", "question"),
    **_OUTPUTS,
}
_FINGERPRINT = "qanet_plugin.fingerprint"


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{error}. Install qanet-plugin with its `onnx` extra.") from None


def _flatten(inputs: WindowTensors) -> dict[str, Tensor]:
    named = inputs._asdict()
    words = named.pop("words")
    return {f"{name}/{key}": t for name, parts in words.items() for key, t in parts.items()} | named


def _fingerprint(model: WindowModel) -> str:
    """Ties a graph to its archive, whose vocabulary it needs. The threshold may differ."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().flatten()[:4096].cpu().numpy().tobytes())
    return digest.hexdigest()


class _Graph(nn.Module):
    def __init__(self, model: SpanReader, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    @overrides(check_signature=False)
    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.names, tensors, strict=True))
        words: dict[str, dict[str, Tensor]] = {}
        for name in self.names:
            if "/" in name:
                indexer, key = name.rsplit("/", 1)
                words.setdefault(indexer, {})[key] = named.pop(name)
        return self.model.examine(WindowTensors(words, **named)).reading[:3]


def export(model: WindowModel, reader: SquadV2Reader, path: Path, *, int8: bool = False) -> None:
    """Write a graph that takes any batch size and any lengths."""
    onnx = _import("onnx")
    if not isinstance(model, SpanReader) or isinstance(model.verifier, TransformerVerifier):
        raise InputError("Only a span_reader without a transformer verifier can be exported.")
    samples = [Example(0, "Who is it?", ("It is she who came.",)), Example(1, "When?", ("Now.",))]
    inputs = _flatten(reader.batch(samples).tensors(model.vocab, model.device))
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
        if int8:
            quantize = _import("onnxruntime.quantization").quantize_dynamic
            graph = onnx.load(partial, format="protobuf")
            matrices = {
                w.name for w in graph.graph.initializer if sum(n >= 16 for n in w.dims) == 2
            }
            nodes = [node.name for node in graph.graph.node if matrices.intersection(node.input)]
            quantize(graph, partial, ["MatMul"], per_channel=True, nodes_to_quantize=nodes)
        graph = onnx.load(partial, format="protobuf")
        graph.metadata_props.add(key=_FINGERPRINT, value=_fingerprint(model))
        onnx.save(graph, partial, format="protobuf")


class OnnxRuntime:
    """Reads windows with an exported graph, in place of the model that it was exported from."""

    def __init__(self, path: str, model: WindowModel) -> None:
        runtime, location = _import("onnxruntime"), local_path(path)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Threads that spin between calls would slow down the decoding, which is PyTorch's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = runtime.InferenceSession(location, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise InputError(f"{location}: ONNX Runtime cannot load this file: {error}") from None
        if self._session.get_modelmeta().custom_metadata_map.get(_FINGERPRINT) != _fingerprint(
            model
        ):
            raise InputError(f"{location}: this graph was not exported from this archive.")
        self._vocab = model.vocab

    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        inputs = _flatten(batch.tensors(self._vocab, torch.device("cpu")))
        feed = {needed.name: inputs[needed.name].numpy() for needed in self._session.get_inputs()}
        start, end, no_answer = map(torch.from_numpy, self._session.run(None, feed))
        return Reading(start, end, no_answer, torch.zeros(()))
