"""Runs a transformer in torch, on inputs of many lengths."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from qanet_plugin.modules.extractive import Extractive
from qanet_reader.protocols import PieceScores
from qanet_reader.text.pieces import Pieces

_PIECES_PER_PASS = 512  # On a CPU, so that a pass has little padding and stays in the cache.


def outputs_of(network: Extractive, inputs: Sequence[Pieces]) -> list[dict[str, Tensor]]:
    """The network's outputs for each input, without padding."""
    outputs: dict[int, dict[str, Tensor]] = {}
    device, pad_id = network.transformer.device, network.transformer.config.pad_token_id or 0
    for rows in _passes([len(pieces.ids) for pieces in inputs], device):
        longest, tensors = len(inputs[rows[0]].ids), []
        for name in network.input_names:
            filler = pad_id if name == "input_ids" else 0
            values = (inputs[row].named()[name] for row in rows)
            padded = [row + [filler] * (longest - len(row)) for row in values]
            tensors.append(torch.tensor(padded, device=device))
        batched = network(*tensors)
        for at, row in enumerate(rows):
            length = len(inputs[row].ids)
            outputs[row] = {k: t[at, :length] if t.dim() > 1 else t[at] for k, t in batched.items()}
    return [outputs[row] for row in range(len(inputs))]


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
        self._wanted = ("logits", "relevance", "states") if with_states else ("logits", "relevance")

    @torch.no_grad()
    def score(self, inputs: Sequence[Pieces]) -> list[PieceScores]:
        scores = []
        for start in range(0, len(inputs), 256):  # The states of more would fill the memory.
            with self._autocast():
                outputs = outputs_of(self._network, inputs[start : start + 256])
            for output in outputs:
                arrays = {
                    k: t.float().cpu().numpy() for k, t in output.items() if k in self._wanted
                }
                scores.append(PieceScores(**arrays))  # type: ignore[arg-type]
        return scores
