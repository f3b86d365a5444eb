"""Lays out `[context; question; delimiter; proposed answer]` for the transformer verifier."""

from typing import NamedTuple, Optional

import torch
from torch import Tensor
from torch.nn import functional

from qanet_plugin.modules.features.match_features import word_matches
from qanet_plugin.modules.features.sentences import sentence_numbers
from qanet_plugin.tensors import WindowTensors
from qanet_reader.text.arrays import SENTINEL_ID

NUM_SEGMENTS = 4
NUM_MATCH_FEATURES = 4


class Claims(NamedTuple):
    """Each (claims, length, ...), with padding last."""

    words: Tensor  # Rows of the batch's words. The sentinel serves as the delimiter.
    segments: Tensor  # 0 to 3: context, question, delimiter, answer
    matches: Tensor  # In the context or question, and in the whole window; exactly, in lower case.


def lay_out(inputs: WindowTensors, rows: Tensor, spans: Tensor, sentences: Optional[int]) -> Claims:
    """The context is the answer's sentence and `sentences` more on each side; None keeps all."""
    passage, question = inputs.passages[inputs.passage_index[rows]], inputs.questions[rows]
    positions = torch.arange(passage.size(1), device=passage.device)
    in_answer = (positions >= spans[:, :1]) & (positions <= spans[:, 1:])
    in_context = passage > SENTINEL_ID
    if sentences is not None:
        sentence = sentence_numbers(passage, inputs.ends_sentence)
        first, last = sentence.gather(1, spans).split(1, dim=1)
        in_context &= (sentence >= first - sentences) & (sentence <= last + sentences)

    pairs = word_matches(passage, question, inputs.folded)  # (claims, 2, passage, question)
    of_passage = functional.pad(pairs.amax(3), (0, 0, 0, 2))
    of_question = torch.cat([(pairs * in_context[:, None, :, None]).amax(2), pairs.amax(2)], dim=1)
    matches = torch.cat([of_passage, of_question, of_passage[:, :, :1], of_passage], dim=2).mT

    parts = [passage * in_context, question, passage[:, :1], passage * in_answer]
    words = torch.cat(parts, dim=1)
    segments = torch.cat([torch.full_like(part, index) for index, part in enumerate(parts)], dim=1)
    order = (words == 0).byte().argsort(dim=1, stable=True)[:, : int((words > 0).sum(1).max())]
    return Claims(
        words.gather(1, order),
        segments.gather(1, order),
        matches.take_along_dim(order.unsqueeze(2), dim=1),
    )
