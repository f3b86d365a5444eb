"""Embeds each distinct word of a batch once."""

import torch
from allennlp.data import TextFieldTensors
from allennlp.modules import TextFieldEmbedder, TokenEmbedder
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.data.indexers import UNKNOWN
from qanet_plugin.modules.basics import Dropout, Highway, Linear


def look_up(table: Tensor, rows: Tensor) -> Tensor:
    """`table[rows]`, with a backward pass that is far faster on a CPU."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


def _forget(ids: Tensor, rate: float) -> Tensor:
    return ids.masked_fill(torch.rand(ids.shape, device=ids.device) < rate, UNKNOWN)


class WordEncoder(nn.Module):
    """Token embeddings, highway layers and a projection; or the projection before the highway.

    A word that `word_dropout` takes is unknown throughout the batch, and keeps its characters.
    """

    def __init__(
        self,
        embedder: TextFieldEmbedder,
        width: int,
        num_highway_layers: int,
        project_first: bool,
        word_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.embedder = embedder
        # AllenNLP's confidence checks refuse a bias directly before a norm.
        self.projection = Linear(embedder.get_output_dim(), width, bias=project_first)
        self.highway = Highway(
            width if project_first else embedder.get_output_dim(), num_highway_layers
        )
        self.norm = nn.LayerNorm(width)
        self.sentinel = nn.Parameter(torch.randn(width))
        self.project_first = project_first
        self.word_dropout = Dropout(word_dropout)

    @property
    def word_vectors(self) -> TokenEmbedder | None:
        return getattr(self.embedder, "token_embedder_tokens", None)

    @overrides(check_signature=False)
    def forward(self, words: TextFieldTensors) -> Tensor:
        """(words, ...) -> (words, width). Row 0 is padding and row 1 the sentinel."""
        if (rate := self.word_dropout.active_rate()) and self.word_vectors:
            words = words | {"tokens": {k: _forget(t, rate) for k, t in words["tokens"].items()}}
        x = self.embedder(
            {name: {k: t.unsqueeze(0) for k, t in parts.items()} for name, parts in words.items()}
        ).squeeze(0)
        if self.project_first:
            x = self.highway(self.projection(x))
        else:
            x = self.projection(self.highway(x))
        # The norm gives words the scale of the position signal, whatever the vectors' own scale.
        reserved = torch.stack([torch.zeros_like(self.sentinel), self.sentinel])
        return torch.cat([reserved, self.norm(x)[2:]])
