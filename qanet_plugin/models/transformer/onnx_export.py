"""A transformer as an ONNX graph, with 8-bit weights or without."""

import copy
import hashlib
import logging
import tempfile
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.errors import InputError, import_extra
from qanet_plugin.models.onnx_attention import fused_attention
from qanet_plugin.modules.extractive import Extractive, rounded_rows
from qanet_plugin.storage.cache import cached_arrays
from qanet_reader.exported.model_file import Graph
from qanet_reader.exported.transformer import OnnxTransformer


class _Unpadded(nn.Module):
    """One input at a time needs no mask."""

    def __init__(self, network: Extractive, with_states: bool) -> None:
        super().__init__()
        self.network, self._with_states = network, with_states

    def named_outputs(self, input_ids: Tensor, token_type_ids: Tensor) -> dict[str, Tensor]:
        named = {"input_ids": input_ids, "token_type_ids": token_type_ids}
        outputs = self.network(*map(named.get, self.network.input_names))
        return {name: t for name, t in outputs.items() if self._with_states or name != "states"}

    @overrides(check_signature=False)
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.named_outputs(*inputs).values())


def to_graph(
    network: Extractive, *, int8: bool, with_states: bool = False, portable: bool = False
) -> Any:
    """An `onnx.ModelProto` for one input of any length."""
    onnx, names = import_extra("onnx"), ["input_ids", "token_type_ids"]
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        path, unpadded = (
            Path(folder, "graph.onnx"),
            _Unpadded(copy.deepcopy(network), with_states).eval(),
        )
        outputs = list(unpadded.named_outputs(*_sample(7)))
        if int8:
            _use_codes(unpadded.network.transformer)
            _scale_each_piece(unpadded.network.transformer)
        try:
            with nullcontext() if portable else fused_attention(unpadded):
                torch.onnx.export(
                    unpadded,
                    _sample(7),
                    str(path),
                    dynamo=False,
                    opset_version=17,
                    input_names=names,
                    output_names=outputs,
                    dynamic_axes={n: {1: "pieces"} for n in (*names, *outputs) if n != "relevance"},
                )
            # Tracing fixes whatever is computed in Python, such as a length, and says nothing.
            arrays = {name: tensor.numpy() for name, tensor in zip(names, _sample(12), strict=True)}
            logits = Graph(path, "The graph").run(["logits"], arrays)[0]
            np.testing.assert_allclose(logits, unpadded(*_sample(12))[0], atol=0.01)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"This transformer does not export to ONNX ({cause}).") from None
        if int8:
            quantize(path, ["MatMul", "Attention"])
        return onnx.load(path)


def quantize(path: Path, operators: list[str], nodes: list[str] | None = None) -> None:
    """In place, and to 7 bits: without VNNI, the products of full 8-bit weights overflow."""
    options = {"DefaultTensorType": import_extra("onnx").TensorProto.FLOAT}
    logging.root.addFilter(quiet := lambda record: record.levelno >= logging.ERROR)
    try:  # It would log a line for each tensor.
        import_extra("onnxruntime.quantization").quantize_dynamic(
            path,
            path,
            operators,
            per_channel=True,
            reduce_range=True,
            nodes_to_quantize=nodes,
            extra_options=options,
        )
    finally:
        logging.root.removeFilter(quiet)


def _sample(length: int) -> tuple[Tensor, Tensor]:
    places = torch.arange(length).unsqueeze(0)
    return 5 + places % 7, (places > 3).long()


class _CodedEmbedding(nn.Module):
    """A byte for each number. Only the rows that are looked up are unpacked."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        # A table that `squad-pack` has rounded keeps its values.
        levels = min(range(127, 0, -1), key=lambda n: _rounding_error(weight[:200], n))
        codes, steps = rounded_rows(weight, levels)
        self.codes, self.steps = nn.Buffer(codes), nn.Buffer(steps)

    @overrides(check_signature=False)
    def forward(self, ids: Tensor) -> Tensor:
        return self.codes[ids].float() * self.steps[ids]


def _rounding_error(matrix: Tensor, levels: int) -> float:
    return float((torch.mul(*rounded_rows(matrix, levels)) - matrix).norm())


def _use_codes(transformer: Any) -> None:
    if type(table := transformer.get_input_embeddings()) is nn.Embedding:
        transformer.set_input_embeddings(_CodedEmbedding(table.weight))


class _ScaledLinear(nn.Module):
    """ONNX Runtime rounds an input on one scale, which a few pieces' large numbers would set."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    @overrides(check_signature=False)
    def forward(self, x: Tensor) -> Tensor:
        scales = x.abs().amax(-1, keepdim=True).clamp(min=1)
        product = (x / scales) @ self.weight.T * scales
        return product if self.bias is None else product + self.bias


def _scale_each_piece(transformer: Any) -> None:
    """In the feed-forward layers, whose rounding would make most of the error."""
    for name, layer in list(transformer.base_model.named_modules()):
        if type(layer) is nn.Linear and layer.in_features != layer.out_features:
            transformer.base_model.set_submodule(name, _ScaledLinear(layer))


def quantized(network: Extractive, with_states: bool = False) -> OnnxTransformer:
    """The pipeline's `Transformer` in int8. The graph is cached under its weights."""

    def export() -> dict[str, np.ndarray]:
        graph = to_graph(network, int8=True, with_states=with_states)
        return {"graph": np.frombuffer(graph.SerializeToString(), np.uint8)}

    digest = hashlib.sha256(f"3 {with_states} {network.transformer.config.to_diff_dict()}".encode())
    for weight in network.parameters():
        digest.update(weight.detach().cpu().contiguous().numpy().data)
    graph = cached_arrays(f"int8-{digest.hexdigest()[:32]}", export)["graph"]
    return OnnxTransformer(Graph(graph.tobytes(), "The int8 graph"), torch.get_num_threads())
