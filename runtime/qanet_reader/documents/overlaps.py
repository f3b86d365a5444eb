"""Joins copies that were cut into passages at different places."""

import math
from dataclasses import replace

from qanet_reader.decoding.predictions import Prediction
from qanet_reader.documents.copies import Wording
from qanet_reader.documents.search import Hit


def joining_overlaps(hits: list[Hit], prediction: Prediction) -> tuple[list[Hit], Prediction]:
    """Each has been read, since it has words that the others lack. The best stands for all."""
    order = [span.context_index for span in prediction.candidates[:1]]
    order += [excerpt.context_index for excerpt in prediction.excerpts]
    wordings, hits = {at: Wording(hits[at].passage.text) for at in order}, hits[:]
    weights: dict[int, float] = {}  # That each of those in front takes over.
    for at, text in wordings.items():
        alike = (n for n in weights if text.overlaps(wordings[n]) or wordings[n].overlaps(text))
        if (front := next(alike, None)) is None:
            weights[at] = 0
            continue
        weights[front] += sum(
            math.exp(e.log_weight) for e in prediction.excerpts if e.context_index == at
        )
        copies = (*hits[front].copies, hits[at].passage, *hits[at].copies)
        hits[front] = hits[front]._replace(copies=copies)
    kept = [excerpt for excerpt in prediction.excerpts if excerpt.context_index in weights]
    for at, excerpt in enumerate(kept):
        if extra := weights.pop(excerpt.context_index, 0):
            kept[at] = excerpt._replace(log_weight=math.log(math.exp(excerpt.log_weight) + extra))
    return hits, replace(prediction, excerpts=tuple(sorted(kept, key=lambda e: -e.log_weight)))
