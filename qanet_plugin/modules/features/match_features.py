"""Tells the reader which words the passage and the question have in common."""

import torch
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.modules.basics import look_up
from qanet_plugin.modules.embedders.word_encoder import Embedded
from qanet_plugin.modules.features.base import Feature, Offsets
from qanet_plugin.tensors import WindowTensors


def word_matches(passage: Tensor, question: Tensor, folded: Tensor) -> Tensor:
    """(batch, 2, passage, question): is it the same word, exactly and in lower case?"""
    exact = passage.unsqueeze(2) == question.unsqueeze(1)
    lower = folded[passage].unsqueeze(2) == folded[question].unsqueeze(1)
    real = (passage > 0).unsqueeze(2) & (question > 0).unsqueeze(1)
    return torch.stack([exact & real, lower & real], dim=1).float()


@Feature.register("match_features")
class MatchFeatures(Feature):
    """Learned offsets for the passage's words, the question's words and their similarity."""

    def __init__(self, embedded_width: int, encoded_width: int) -> None:
        super().__init__()
        self.in_question = nn.Parameter(torch.randn(2, encoded_width) * 0.3)
        self.in_passage = nn.Parameter(torch.randn(2, embedded_width) * 0.5)
        self.similarity = nn.Parameter(torch.ones(2))

    @overrides
    def forward(self, inputs: WindowTensors, embedded: Embedded) -> Offsets:
        passage = look_up(inputs.passages, inputs.passage_index)
        matches = word_matches(passage, inputs.questions, inputs.folded)
        return Offsets(
            matches.amax(3).transpose(1, 2) @ self.in_question,
            matches.amax(2).transpose(1, 2) @ self.in_passage,
            (matches * self.similarity.view(2, 1, 1)).sum(1),
        )
