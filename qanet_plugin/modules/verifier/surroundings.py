"""Checks each question word against the text around the likely answer."""

import torch
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.modules.basics import masked
from qanet_plugin.modules.features.match_features import word_matches
from qanet_plugin.modules.features.sentences import same_sentence
from qanet_plugin.modules.reading import ReaderStates
from qanet_plugin.tensors import WindowTensors

_REACHES = (4, 12)  # In tokens, from the answer's start or end.


def mass_within(probabilities: Tensor, reach: int) -> Tensor:
    """For each place in (batch, 1, length), the sum of those at most `reach` away."""
    return functional.avg_pool1d(probabilities, 2 * reach + 1, 1, reach) * (2 * reach + 1)


class AnswerSurroundings(nn.Module):
    """A question about the wrong person often names one who is in the passage, but elsewhere."""

    def __init__(self, question_width: int, hidden_size: int) -> None:
        super().__init__()
        self.meaning = nn.Linear(2 * question_width, hidden_size)
        self.matches = nn.Parameter(torch.randn(1 + len(_REACHES), hidden_size) * 0.5)

    @overrides(check_signature=False)
    def forward(
        self, inputs: WindowTensors, states: ReaderStates, start: Tensor, end: Tensor
    ) -> Tensor:
        """`start` and `end` are probabilities without the sentinel, (batch, 1, passage - 1)."""
        passage = inputs.passages[inputs.passage_index][:, 1:]
        in_sentence = start @ same_sentence(passage, inputs.ends_sentence).to(start.dtype)
        near = [mass_within((start + end) / 2, reach) for reach in _REACHES]
        regions = torch.cat([in_sentence, *near], dim=1)  # (batch, regions, passage - 1)

        same_word = word_matches(passage, inputs.questions, inputs.folded)[:, 1:]
        matched = (regions.unsqueeze(3) * same_word).amax(2).transpose(1, 2)

        scores = states.similarity[:, 1:].transpose(1, 2) + (in_sentence + 1e-3).log()
        aligned = masked(scores, (passage > 0).unsqueeze(1)).softmax(2) @ states.passage[:, 1:]
        compared = torch.cat([states.question * aligned, states.question - aligned], dim=2)
        return self.meaning(compared) + matched @ self.matches
