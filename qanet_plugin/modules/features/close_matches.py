"""Tells the reader which words are alike, and which sentence has most of the question."""

import torch
from overrides import overrides
from torch import nn
from torch.nn import functional

from qanet_plugin.modules.basics import look_up
from qanet_plugin.modules.embedders.word_encoder import Embedded
from qanet_plugin.modules.features.base import Feature, Offsets
from qanet_plugin.modules.features.sentences import same_sentence
from qanet_plugin.tensors import WindowTensors
from qanet_reader.text.arrays import SENTINEL_ID


@Feature.register("close_matches")
class CloseMatches(Feature):
    """Learned offsets like those of `MatchFeatures`, from stems and from the words' embeddings."""

    def __init__(self, embedded_width: int, encoded_width: int) -> None:
        super().__init__()
        self.in_question = nn.Parameter(torch.randn(5, encoded_width) * 0.3)
        self.in_passage = nn.Parameter(torch.randn(4, embedded_width) * 0.3)
        self.similarity = nn.Parameter(torch.ones(2))
        self.importance = nn.Linear(embedded_width, 1, bias=False)

    @overrides
    def forward(self, inputs: WindowTensors, embedded: Embedded) -> Offsets:
        table, passage_rows = embedded.table, look_up(embedded.passages, inputs.passage_index)
        passage, question = look_up(inputs.passages, inputs.passage_index), inputs.questions
        is_word, is_asked = passage > SENTINEL_ID, question > 0
        real = is_word.unsqueeze(2) & is_asked.unsqueeze(1)  # (batch, passage, question)
        stems = inputs.stems[passage].unsqueeze(2) == inputs.stems[question].unsqueeze(1)
        same = (stems & real).to(table.dtype)
        rare = same / same.sum(1, keepdim=True).clamp(min=1)  # A word that recurs says less.
        unit = functional.normalize(table, dim=1)
        alike = look_up(unit, passage_rows) @ look_up(unit, embedded.questions).transpose(1, 2)
        alike = alike.relu() * real

        # The share of the question that each word's sentence holds, by a learned weight per word.
        together = same_sentence(passage, inputs.ends_sentence).to(table.dtype)
        in_sentence = (together @ same).clamp(max=1)
        weights = look_up(self.importance(table), embedded.questions).sigmoid()
        weights = weights * is_asked.unsqueeze(2)
        share = (in_sentence @ weights).squeeze(2) / (weights.sum(1) + 1e-3) * is_word
        behind = share.amax(1, keepdim=True) - share
        # Whether each question word is in the best sentence, or in one that is close behind.
        in_best = (in_sentence * (-10 * behind).exp().unsqueeze(2) * real).amax(1)

        pairs = (same, rare, alike)
        for_passage = torch.stack([*(x.amax(2) for x in pairs), 2 * share, 2 * behind], dim=2)
        for_question = torch.stack([*(x.amax(1) for x in pairs), in_best], dim=2)
        return Offsets(
            for_passage @ self.in_question,
            for_question @ self.in_passage,
            self.similarity[0] * same + 2 * self.similarity[1] * alike,
        )
