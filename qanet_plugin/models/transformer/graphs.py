"""A transformer as an ONNX graph, with 8-bit weights or without."""

import hashlib
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.errors import InputError, import_extra
from qanet_plugin.modules.extractive import Extractive
from qanet_plugin.storage.cache import cached_arrays
from qanet_reader.exported.model_file import Graph
from qanet_reader.exported.transformer import OnnxTransformer


class _Unpadded(nn.Module):
    """One input at a time needs no mask."""

    def __init__(self, network: Extractive, outputs: list[str]) -> None:
        super().__init__()
        self.network, self.outputs = network, outputs

    @overrides(check_signature=False)
    def forward(self, input_ids: Tensor, token_type_ids: Tensor) -> tuple[Tensor, ...]:
        named = {"input_ids": input_ids, "token_type_ids": token_type_ids}
        outputs = self.network(*map(named.get, self.network.input_names))
        return tuple(outputs[name] for name in self.outputs)


def to_graph(network: Extractive, *, int8: bool, with_states: bool = False) -> Any:
    """An `onnx.ModelProto` for one input of any length."""
    onnx, names = import_extra("onnx"), ["input_ids", "token_type_ids"]
    sample = (torch.arange(5, 12).unsqueeze(0), torch.zeros(1, 7, dtype=torch.long))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        path, was_training = Path(folder, "graph.onnx"), network.training
        given = network.eval()(
            *(
                sample[name == "token_type_ids"] if name != "attention_mask" else None
                for name in network.input_names
            )
        )
        outputs = [name for name in given if with_states or name != "states"]
        try:
            torch.onnx.export(
                _Unpadded(network, outputs).eval(),
                sample,
                str(path),
                dynamo=False,
                opset_version=17,
                input_names=names,
                output_names=outputs,
                dynamic_axes={n: {1: "pieces"} for n in (*names, *outputs) if n != "relevance"},
            )
        except RuntimeError as error:
            raise InputError(f"This transformer does not export to ONNX ({error}).") from None
        network.train(was_training)
        if int8:  # Without VNNI, the products of full 8-bit weights overflow.
            quantize = import_extra("onnxruntime.quantization").quantize_dynamic
            quantize(path, path, ["MatMul"], per_channel=True, reduce_range=True)
        return onnx.load(path)


def quantized(network: Extractive, with_states: bool = False) -> OnnxTransformer:
    """The pipeline's `Transformer` in int8. The graph is cached under its weights."""

    def export() -> dict[str, np.ndarray]:
        graph = to_graph(network, int8=True, with_states=with_states)
        return {"graph": np.frombuffer(graph.SerializeToString(), np.uint8)}

    digest = hashlib.sha256(f"2 {with_states} {network.transformer.config.to_diff_dict()}".encode())
    for weight in network.parameters():
        digest.update(weight.detach().cpu().contiguous().numpy().data)
    graph = cached_arrays(f"int8-{digest.hexdigest()[:32]}", export)["graph"]
    return OnnxTransformer(Graph(graph.tobytes(), "The int8 graph"), torch.get_num_threads())
