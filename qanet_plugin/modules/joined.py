"""Lays each question directly after its passage, so that one encoder reads both."""

import torch
from torch import Tensor

from qanet_plugin.modules.basics import look_up


def take(states: Tensor, places: Tensor) -> Tensor:
    """(batch, length, ...) at (batch, places)."""
    firsts = torch.arange(states.size(0), device=states.device).unsqueeze(1) * states.size(1)
    return look_up(states.flatten(0, 1), firsts + places)


class Joined:
    """No padding lies between the two, or a result would depend on the rest of the batch."""

    def __init__(self, passage_mask: Tensor, question_mask: Tensor) -> None:
        self._width, self._question_width = passage_mask.size(1), question_mask.size(1)
        self._places = torch.arange(self._width + self._question_width, device=passage_mask.device)
        self._lengths = passage_mask.sum(1, keepdim=True)
        self.mask = self._places < self._lengths + question_mask.sum(1, keepdim=True)

    def join(self, passage: Tensor, question: Tensor) -> Tensor:
        gap = (self._places >= self._lengths) * (self._width - self._lengths)
        return take(torch.cat([passage, question], dim=1), (self._places + gap) * self.mask)

    def passage(self, joined: Tensor) -> Tensor:
        """Its padding is not zero."""
        return joined[:, : self._width]

    def question(self, joined: Tensor) -> Tensor:
        return take(joined, self._lengths + self._places[: self._question_width])
