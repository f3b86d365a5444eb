"""A transformer's losses on a batch, from labels and a teacher's scores that are on tokens.

`logits` are (inputs, pieces, 2), and each loss is (inputs,).
"""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from qanet_plugin.tensors import send
from qanet_reader.decoding.piece_scores import NEVER
from qanet_reader.protocols import WindowScores
from qanet_reader.text.pieces import Pieces
from qanet_reader.text.windows import NO_ANSWER, UNLABELLED, Window


def edge_pieces(pieces: Pieces, window: Window) -> np.ndarray:
    """The piece that starts and the one that ends the sentinel and each token, or -1."""
    edges = np.full((1 + len(window.passage.ids), 2), -1)
    inside = np.flatnonzero(pieces.tokens[:, 0] > 0)
    for piece in inside:  # One piece may hold several tokens.
        held = edges[pieces.tokens[piece, 0] : pieces.tokens[piece, 1] + 1]
        held[held[:, 0] < 0, 0], held[:, 1] = piece, piece
    edges[0] = pieces.null
    return edges


def label_loss(logits: Tensor, inputs: Sequence[Pieces], windows: Sequence[Window]) -> Tensor:
    """The negative log-likelihood of the start and the end. Zero if a part cuts the answer."""
    offsets, targets = np.zeros(logits.shape[:2], np.float32), np.full((len(inputs), 1, 2), -1)
    for row, pieces in enumerate(inputs):
        window = windows[pieces.row]
        offsets[row, pieces.null], targets[row] = window.no_answer_offset, _target(pieces, window)
    offset, target = (send(array, logits.device) for array in (offsets, targets))
    log_probs = (_passage_logits(logits, inputs) + offset.unsqueeze(2)).log_softmax(1)
    return -(log_probs.gather(1, target.clamp(0)) * (target >= 0)).sum((1, 2))


def distillation_loss(
    logits: Tensor,
    inputs: Sequence[Pieces],
    teachers: Sequence[WindowScores | None],
    temperature: float,
) -> Tensor:
    """The divergence from the teacher's distributions of the start and the end, or zero."""
    longest = 1 + max((len(t.window.passage.ids) for t in teachers if t), default=0)
    places, scores = (
        np.full((len(inputs), longest, 2), -1),
        np.zeros((len(inputs), longest, 2), "f"),
    )
    for row, (pieces, teacher) in enumerate(zip(inputs, teachers, strict=True)):
        if teacher:
            count = len(edges := edge_pieces(pieces, teacher.window))
            places[row, :count] = edges
            scores[row, :count] = np.stack([teacher.start[:count], teacher.end[:count]], axis=1)
    place, teacher_logits = (send(array, logits.device) for array in (places, scores))
    teacher_log_probs = (teacher_logits.masked_fill(place < 0, NEVER) / temperature).log_softmax(1)
    student_log_probs = (_passage_logits(logits, inputs) / temperature).log_softmax(1)
    gaps = teacher_log_probs - student_log_probs.gather(1, place.clamp(0))
    return temperature**2 * (teacher_log_probs.exp() * gaps * (place >= 0)).sum((1, 2))


def _target(pieces: Pieces, window: Window) -> tuple[int, int]:
    if window.label == UNLABELLED:
        return -1, -1
    edges, (first, last) = edge_pieces(pieces, window), window.label
    is_held = edges[first : last + 1, 0] >= 0
    if is_held.any() and not (is_held[0] and is_held[-1]):
        return -1, -1
    first, last = window.label if is_held.any() else NO_ANSWER
    return edges[first, 0], edges[last, 1]


def _passage_logits(logits: Tensor, inputs: Sequence[Pieces]) -> Tensor:
    """Only the passage's pieces and the one for "no answer" can be pointed at."""
    barred = np.ones((*logits.shape[:2], 1), bool)
    for own, pieces in zip(barred, inputs, strict=True):
        own[: len(pieces.ids)], own[pieces.null] = pieces.tokens[:, :1] < 0, False
    return logits.float().masked_fill(send(barred, logits.device), NEVER)
