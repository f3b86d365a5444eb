"""A transformer's loss on one input, from labels and a teacher's scores that are on tokens."""

import numpy as np
import torch
from torch import Tensor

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


def passage_logits(logits: Tensor, pieces: Pieces) -> Tensor:
    """Only the passage's pieces and the one for "no answer" can be pointed at."""
    barred = pieces.tokens[:, :1] < 0
    barred[pieces.null] = False
    return logits.float().masked_fill(torch.as_tensor(barred, device=logits.device), NEVER)


def label_loss(logits: Tensor, pieces: Pieces, window: Window) -> Tensor:
    """The negative log-likelihood of the start and the end. Zero if a part cuts the answer."""
    if window.label == UNLABELLED:
        return 0 * logits.sum()
    edges, (first, last) = edge_pieces(pieces, window), window.label
    is_held = edges[first : last + 1, 0] >= 0
    if is_held.any() and not (is_held[0] and is_held[-1]):
        return 0 * logits.sum()
    first, last = window.label if is_held.any() else NO_ANSWER
    offset = logits.new_zeros(len(logits), 1)
    offset[pieces.null] = window.no_answer_offset
    log_probabilities = (passage_logits(logits, pieces) + offset).log_softmax(0)
    return -log_probabilities[edges[first, 0], 0] - log_probabilities[edges[last, 1], 1]


def distillation_loss(
    logits: Tensor, pieces: Pieces, teacher: WindowScores, temperature: float
) -> Tensor:
    """The divergence from the teacher's distributions of the start and the end."""
    edges = torch.as_tensor(edge_pieces(pieces, teacher.window), device=logits.device)
    theirs = torch.as_tensor(np.stack([teacher.start, teacher.end], axis=1)[: len(edges)]).to(
        edges.device
    )
    theirs = (theirs.float().masked_fill(edges < 0, NEVER) / temperature).log_softmax(0)
    ours = (passage_logits(logits, pieces) / temperature).log_softmax(0).gather(0, edges.clamp(0))
    return temperature**2 * (theirs.exp() * (theirs - ours)).sum()
