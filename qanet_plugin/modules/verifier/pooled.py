"""A verifier on the reader's own states."""

from typing import Optional

import torch
from allennlp.common.checks import check_dimensions_match
from allennlp.modules import Seq2SeqEncoder
from overrides import overrides
from torch import nn

from qanet_plugin.modules.basics import Dropout, masked
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.verifier.base import Evidence, Verifier, answerability_loss
from qanet_plugin.modules.verifier.surroundings import AnswerSurroundings, mass_within
from qanet_plugin.tensors import Labels

# A passage word is near the answer if it is within this many tokens of its start.
_REACH = 15


@Verifier.register("pooled")
class PooledVerifier(Verifier):
    """A small network on the reader's own states: at the sentinel, at the likely start and end of
    the answer, and for each question word, beside the passage words that it attends to.

    With an `encoder`, it also checks the question's words against the text around the answer, and
    reads them in order. `weight` is its share of the combined log-odds; the rest is the sentinel's.
    """

    def __init__(
        self,
        state_widths: tuple[int, int, int],
        question_width: int,
        reread_width: int = 0,
        *,
        hidden_size: int = 96,
        encoder: Optional[Seq2SeqEncoder] = None,
        dropout: float = 0.1,
        weight: float = 0.5,
        loss_weight: float = 1.0,
    ) -> None:
        super().__init__()
        _, start_width, end_width = state_widths
        self.compare = nn.Sequential(
            nn.Linear(question_width + end_width + 1, hidden_size), nn.ReLU()
        )
        self.head = nn.Sequential(
            Dropout(dropout),
            nn.Linear(start_width + 2 * end_width + 2 * hidden_size, hidden_size),
            nn.GELU(),
            nn.Linear(hidden_size, 1),
        )
        self.reread = nn.Linear(reread_width, hidden_size) if reread_width else None
        self.encoder = encoder
        if encoder:
            for width in (encoder.get_input_dim(), encoder.get_output_dim()):
                check_dimensions_match(width, hidden_size, "verifier.encoder", "its hidden_size")
            self.surroundings = AnswerSurroundings(question_width, hidden_size)
        self._weight = weight
        self._loss_weight = loss_weight

    @overrides
    def forward(self, evidence: Evidence, labels: Optional[Labels]) -> Reading:
        states, reading = evidence.states, evidence.reading
        _, m1, m2 = states.modelled
        start, end = (
            pointer[:, 1:].softmax(1).unsqueeze(1) for pointer in (reading.start, reading.end)
        )

        # For each question word: what it attends to, and how near the answer that is.
        aligned = masked(
            states.similarity.transpose(1, 2), states.passage_mask.unsqueeze(1)
        ).softmax(2)
        nearness = (aligned[:, :, 1:] * mass_within(start.detach(), _REACH)).sum(2, keepdim=True)
        words = self.compare(torch.cat([states.question, aligned @ m2, 4 * nearness], dim=2))
        if self.reread:
            words = words + self.reread(states.reread)
        if self.encoder:
            words = words + self.surroundings(evidence.inputs, states, start.detach(), end.detach())
            words = self.encoder(words, states.question_mask)
        present = states.question_mask.unsqueeze(2)
        words = words.relu() * present  # They are at least 0, so padding never is the maximum.

        summary = [
            m2[:, 0],
            (start @ m1[:, 1:]).squeeze(1),
            (end @ m2[:, 1:]).squeeze(1),
            words.amax(1),
            words.sum(1) / present.sum(1),
        ]
        log_odds = self.head(torch.cat(summary, dim=1)).squeeze(1).float()
        loss = answerability_loss(log_odds + labels.no_answer_offset, labels.spans) if labels else 0
        no_answer = (1 - self._weight) * reading.no_answer + self._weight * log_odds
        return reading._replace(no_answer=no_answer, loss=reading.loss + self._loss_weight * loss)
