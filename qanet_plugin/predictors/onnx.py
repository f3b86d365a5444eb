"""Runs an exported network under ONNX Runtime."""

import hashlib
from dataclasses import replace
from typing import Optional

import torch
from torch import Tensor

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.tensors import Labels, WindowTensors
from qanet_plugin.errors import InputError, import_extra
from qanet_plugin.locations import local_path
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.reading import Reading

FINGERPRINT = "qanet_plugin.fingerprint"


def named_inputs(inputs: WindowTensors) -> dict[str, Tensor]:
    named = {k: v for k, v in inputs._asdict().items() if k not in ("running", "fields")}
    words = named.pop("words")
    return {f"{name}/{key}": t for name, parts in words.items() for key, t in parts.items()} | named


def fingerprint(model: WindowModel) -> str:
    """Ties a graph to its archive, whose vocabulary it needs. The threshold may differ."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().flatten()[:4096].cpu().numpy().tobytes())
    return digest.hexdigest()


class OnnxRuntime:
    """Reads windows with an exported graph, in place of the model that it was exported from."""

    def __init__(self, path: str, model: WindowModel) -> None:
        runtime, location = import_extra("onnxruntime"), local_path(path)
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Threads that spin between calls would slow down the decoding, which is PyTorch's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self._session = runtime.InferenceSession(location, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise InputError(f"{location}: ONNX Runtime cannot load this file: {error}") from None
        if self._session.get_modelmeta().custom_metadata_map.get(FINGERPRINT) != fingerprint(model):
            raise InputError(f"{location}: this graph was not exported from this archive.")
        self._vocab = model.vocab

    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        batch = replace(batch, given_inputs=None)  # Those may be on a GPU, or running text.
        inputs = named_inputs(batch.tensors(self._vocab, torch.device("cpu")))
        feed = {needed.name: inputs[needed.name].numpy() for needed in self._session.get_inputs()}
        start, end, no_answer = map(torch.from_numpy, self._session.run(Reading._fields[:3], feed))
        return Reading(start, end, no_answer, torch.zeros(()))
