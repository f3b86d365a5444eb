"""What a reader makes of a batch of windows."""

from typing import NamedTuple, Optional

from torch import Tensor

from qanet_plugin.modules.basics import masked


class ReaderStates(NamedTuple):
    modelled: tuple[Tensor, Tensor, Tensor]  # M0, M1, M2: each (batch, passage, channels)
    passage: Tensor  # (batch, passage, channels), from the embedding encoder
    question: Tensor  # (batch, question, channels)
    similarity: Tensor  # (batch, passage, question)
    passage_mask: Tensor
    question_mask: Tensor
    reread: Optional[Tensor] = None  # The question's own M2, with `reread_question`.

    def attention(self) -> Tensor:
        """Each passage token's weights on the question's tokens."""
        return masked(self.similarity, self.question_mask.unsqueeze(1)).softmax(2)


class Reading(NamedTuple):
    """Position 0 is the sentinel."""

    start: Tensor  # (batch, passage), log-probabilities
    end: Tensor  # (batch, passage), log-probabilities
    no_answer: Tensor  # (batch,), log-odds
    loss: Tensor  # Summed over the labelled windows; zero without labels.
