"""A transformer with 8-bit weights, under ONNX Runtime."""

import hashlib
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from qanet_plugin.errors import InputError, import_extra
from qanet_plugin.modules.extractive import Extractive
from qanet_plugin.storage import cached_arrays


class Quantized:
    """Called like the `Extractive` that it is made from. The graph is cached under its weights."""

    def __init__(self, network: Extractive) -> None:
        runtime = import_extra("onnxruntime")
        digest = hashlib.sha256(f"1 {network.transformer.config.to_diff_dict()}".encode())
        for weight in network.parameters():
            digest.update(weight.detach().cpu().contiguous().numpy().data)
        graph = cached_arrays(f"int8-{digest.hexdigest()[:32]}", lambda: _exported(network))
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = runtime.InferenceSession(
            graph["graph"].tobytes(), options, ["CPUExecutionProvider"]
        )
        self._names = network.input_names

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self._names, inputs, strict=True))
        feed = {needed.name: given[needed.name].numpy() for needed in self._session.get_inputs()}
        return tuple(map(torch.from_numpy, self._session.run(None, feed)))


def _exported(network: Extractive) -> dict[str, np.ndarray]:
    quantize = import_extra("onnxruntime.quantization").quantize_dynamic
    names = network.input_names
    sample = torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
    inputs = tuple(sample * (name != "token_type_ids") for name in names)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        full, small = Path(folder, "full.onnx"), Path(folder, "small.onnx")
        try:
            axes = {name: {0: "batch", 1: "pieces"} for name in names}
            torch.onnx.export(
                network.eval(),
                inputs,
                str(full),
                dynamo=False,
                opset_version=17,
                input_names=names,
                dynamic_axes=axes,
            )
        except RuntimeError as error:
            raise InputError(
                f"pretrained_reader: int8 needs a model that exports to ONNX ({error})."
            ) from None
        # Without VNNI, the products of full 8-bit weights overflow.
        quantize(full, small, ["MatMul"], per_channel=True, reduce_range=True)
        return {"graph": np.fromfile(small, np.uint8)}
