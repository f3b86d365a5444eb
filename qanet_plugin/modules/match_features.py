"""Tells the reader which words the passage and the question have in common."""

import torch
from overrides import overrides
from torch import Tensor, nn


def word_matches(passage: Tensor, question: Tensor, folded: Tensor) -> Tensor:
    """(batch, 2, passage, question): is it the same word, exactly and in lower case?"""
    exact = passage.unsqueeze(2) == question.unsqueeze(1)
    lower = folded[passage].unsqueeze(2) == folded[question].unsqueeze(1)
    real = (passage > 0).unsqueeze(2) & (question > 0).unsqueeze(1)
    return torch.stack([exact & real, lower & real], dim=1).float()


class MatchFeatures(nn.Module):
    """Learned offsets for the passage's words, the question's words and their similarity.

    The question's go in before the embedding encoder, so that an unmatched word's neighbours learn
    of it. The passage's go in after, so a passage is still encoded once for all its questions.
    """

    def __init__(self, embedded_width: int, encoded_width: int) -> None:
        super().__init__()
        self.in_question = nn.Parameter(torch.randn(2, encoded_width) * 0.3)
        self.in_passage = nn.Parameter(torch.randn(2, embedded_width) * 0.5)
        self.similarity = nn.Parameter(torch.ones(2))

    @overrides(check_signature=False)
    def forward(self, matches: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return (
            matches.amax(3).transpose(1, 2) @ self.in_question,
            matches.amax(2).transpose(1, 2) @ self.in_passage,
            (matches * self.similarity.view(2, 1, 1)).sum(1),
        )
