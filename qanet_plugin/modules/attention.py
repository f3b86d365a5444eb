"""Attention between a passage and a question."""

import torch
from allennlp.modules.matrix_attention import MatrixAttention
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.modules.basics import Dropout, masked


@MatrixAttention.register("trilinear")
class Trilinear(MatrixAttention):
    """`S[i, j] = w · [c_i; q_j; c_i ⊙ q_j]`, (batch, passage, question)."""

    def __init__(
        self, input_dim: int, start_as_dot_product: bool = False, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        bound = (3 * input_dim) ** -0.5
        self.passage_weight, self.question_weight = (
            nn.Parameter(torch.empty(input_dim).uniform_(-bound, bound)) for _ in range(2)
        )
        product = torch.empty(input_dim)
        # As a scaled dot product, it has a word attend to its like from the first step.
        self.product_weight = nn.Parameter(
            product.fill_(input_dim**-0.5)
            if start_as_dot_product
            else product.uniform_(-bound, bound)
        )

    @overrides
    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        passage, question = self.dropout(matrix_1), self.dropout(matrix_2)
        # c_i · (w_c + w_p ⊙ q_j) + w_q · q_j: only the short question is ever scaled.
        keys = self.passage_weight + self.product_weight * question
        return passage @ keys.transpose(1, 2) + (question @ self.question_weight).unsqueeze(1)


def attention_flow(
    similarity: Tensor,
    passage: Tensor,
    question: Tensor,
    passage_mask: Tensor,
    question_mask: Tensor,
) -> Tensor:
    """`[c; a; c ⊙ a; c ⊙ b]` for each passage word, with `A = R Q` and `B = R Kᵀ C`."""
    rows = masked(similarity, question_mask.unsqueeze(1)).softmax(2)
    columns = masked(similarity.transpose(1, 2), passage_mask.unsqueeze(1)).softmax(2)
    a = rows @ question
    b = rows @ (columns @ passage)  # In this order, no (passage, passage) matrix is built.
    return torch.cat([passage, a, passage * a, passage * b], dim=2)
