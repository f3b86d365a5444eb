"""Which tokens of a passage share a sentence."""

from torch import Tensor


def sentence_numbers(passage: Tensor, ends_sentence: Tensor) -> Tensor:
    """Which sentence each token is in, (batch, passage)."""
    ends = ends_sentence[passage].long()
    return ends.cumsum(1) - ends


def same_sentence(passage: Tensor, ends_sentence: Tensor) -> Tensor:
    """Whether two tokens are in one sentence, (batch, passage, passage)."""
    numbers = sentence_numbers(passage, ends_sentence)
    return numbers.unsqueeze(2) == numbers.unsqueeze(1)
