"""Runs a transformer in torch, on inputs of many lengths."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from qanet_plugin.modules.extractive import Extractive
from qanet_plugin.tensors import send
from qanet_reader.protocols import PieceScores
from qanet_reader.text.pieces import Pieces

_PIECES_PER_PASS = 512  # On a CPU, so that a pass has little padding and stays in the cache.


def outputs_of(
    network: Extractive, inputs: Sequence[Pieces], names: Collection[str]
) -> dict[str, Tensor]:
    """Those of these outputs that the network has: in the inputs' order, padded to the longest."""
    device, pad_id = network.transformer.device, network.transformer.config.pad_token_id or 0
    lengths, parts = [len(pieces.ids) for pieces in inputs], defaultdict(list)
    passes = list(_passes(lengths, device))
    for rows in passes:
        longest, tensors = lengths[rows[0]], []
        for name in network.input_names:
            filler = pad_id if name == "input_ids" else 0
            values = (inputs[row].named()[name] for row in rows)
            tensors.append(
                send(np.array([v + [filler] * (longest - len(v)) for v in values]), device)
            )
        for name, output in network(*tensors).items():
            if name in names:
                padding = (0, 0) * (output.dim() - 2) + (0, max(lengths) - longest)
                parts[name].append(functional.pad(output, padding) if output.dim() > 1 else output)
    order = send(np.argsort(np.concatenate(passes)), device)
    return {name: torch.cat(outputs).index_select(0, order) for name, outputs in parts.items()}


def _passes(lengths: list[int], device: torch.device) -> Iterator[list[int]]:
    waiting = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    budget = _PIECES_PER_PASS if device.type == "cpu" else 64 * _PIECES_PER_PASS
    while waiting:
        size = max(1, budget // lengths[waiting[0]])
        rows, waiting = waiting[:size], waiting[size:]
        yield rows


class TorchTransformer:
    """The pipeline's `Transformer`."""

    def __init__(
        self,
        network: Extractive,
        with_states: bool = False,
        autocast: Callable[[], AbstractContextManager] = nullcontext,
    ) -> None:
        self._network, self._autocast = network, autocast
        self._names = ("logits", "relevance", "states") if with_states else ("logits", "relevance")

    @torch.no_grad()
    def score(self, inputs: Sequence[Pieces]) -> list[PieceScores]:
        scores = []
        for start in range(0, len(inputs), 256):  # The states of more would fill the memory.
            some = inputs[start : start + 256]
            with self._autocast():
                outputs = outputs_of(self._network, some, self._names)
            arrays = {name: output.float().cpu().numpy() for name, output in outputs.items()}
            for row, pieces in enumerate(some):
                length = len(pieces.ids)
                own = {k: a[row, :length] if a.ndim > 1 else a[row] for k, a in arrays.items()}
                scores.append(PieceScores(**own))  # type: ignore[arg-type]
        return scores
