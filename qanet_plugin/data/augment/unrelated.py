"""Pairs questions with passages that have nothing to do with them.

Every SQuAD question was written for its passage, so a model trained on SQuAD alone answers
confidently from any text. Most windows of a long document are unrelated to the question.
"""

import random
from collections.abc import Iterator, Sequence

from qanet_reader.text.examples import Example


def unrelated_pairs(examples: Sequence[Example], *, rate: float, seed: int) -> Iterator[Example]:
    """A share `rate` of the answerable questions, each with a passage that lacks its answer."""
    chooser = random.Random(seed)
    for example in examples:
        if example.answers and chooser.random() < rate:
            other = chooser.choice(examples).contexts[0]
            if not any(text.lower() in other.lower() for text in example.gold_texts):
                yield Example(f"{example.id}-unrelated", example.question, (other,), answers=())
