"""Runs an exported network under ONNX Runtime."""

import hashlib
from dataclasses import replace
from typing import Optional

import torch
from torch import Tensor

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.reading import Reading
from qanet_plugin.storage.locations import local_path
from qanet_plugin.tensors import Labels, WindowTensors
from qanet_reader.exported.model_file import Graph

FINGERPRINT = "qanet_plugin.fingerprint"


def named_inputs(inputs: WindowTensors) -> dict[str, Tensor]:
    named = {k: v for k, v in inputs._asdict().items() if k not in ("running", "fields")}
    words = named.pop("words")
    return {f"{name}/{key}": t for name, parts in words.items() for key, t in parts.items()} | named


def fingerprint(model: torch.nn.Module) -> str:
    """Ties a graph to its archive, whose vocabulary it needs. The threshold may differ."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        digest.update(parameter.detach().flatten()[:4096].cpu().numpy().tobytes())
    return digest.hexdigest()


class ArchiveGraph:
    """Reads windows with an exported graph, in place of the model that it was exported from."""

    @plugin_errors()
    def __init__(self, path: str, model: WindowModel) -> None:
        self._graph = Graph(local_path(path), path, torch.get_num_threads())
        if self._graph.metadata.get(FINGERPRINT) != fingerprint(model):
            raise InputError(f"{path}: this graph was not exported from this archive.")
        self._vocab, self._device = model.vocab, model.device

    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        batch = replace(batch, given_inputs=None)  # Those may be on a GPU, or running text.
        inputs = named_inputs(batch.tensors(self._vocab, torch.device("cpu")))
        arrays = self._graph.run([*Reading._fields[:3]], {k: t.numpy() for k, t in inputs.items()})
        start, end, no_answer = (torch.as_tensor(array, device=self._device) for array in arrays)
        return Reading(start, end, no_answer, torch.zeros(()))
