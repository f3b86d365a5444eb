"""Embeds a batch's tokens: in their order, or each distinct word once where that gives the same."""

from typing import NamedTuple, Optional

import torch
from allennlp.data import TextFieldTensors
from allennlp.modules import Embedding, Highway, TextFieldEmbedder, TokenEmbedder
from allennlp.modules.text_field_embedders import BasicTextFieldEmbedder
from allennlp.modules.token_embedders import EmptyEmbedder, TokenCharactersEncoder
from allennlp.nn.util import get_text_field_mask
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.errors import InputError
from qanet_plugin.modules.basics import Dropout, look_up
from qanet_plugin.modules.embedders.char_cnn import CharCnn
from qanet_plugin.modules.embedders.word_vectors import WordVectors
from qanet_plugin.tensors import WindowTensors, map_tensors
from qanet_reader.text.arrays import SENTINEL_ID, UNKNOWN

_WORD_BY_WORD = (Embedding, WordVectors, CharCnn, TokenCharactersEncoder, EmptyEmbedder)


def _runs_as(module: nn.Module, *kinds: type[nn.Module]) -> bool:
    return any(getattr(module.forward, "__func__", None) is kind.forward for kind in kinds)


class Embedded(NamedTuple):
    """A token's vector is a row of the table, which other tokens may share."""

    table: Tensor  # (rows, width)
    passages: Tensor  # (passages, passage length)
    questions: Tensor  # (batch, question length)


class TokenVectors(nn.Module):
    """The layer that AllenNLP Interpret hooks. It changes nothing."""

    @overrides(check_signature=False)
    def forward(self, vectors: Tensor) -> Tensor:
        # SimpleGradient drops a leading dimension twice, and would keep the first token alone.
        # The copy is there to be changed in place.
        return vectors.unsqueeze(0).clone()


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
        highway_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.embedder = embedder
        # AllenNLP's confidence checks refuse a bias directly before a norm.
        self.projection = nn.Linear(embedder.get_output_dim(), width, bias=project_first)
        self.highway = Highway(
            width if project_first else embedder.get_output_dim(),
            num_highway_layers,
            nn.Sequential(nn.ReLU(), Dropout(highway_dropout)),  # What is carried is spared.
        )
        self.norm = nn.LayerNorm(width)
        self.sentinel = nn.Parameter(torch.randn(width))
        self.project_first = project_first
        self.word_dropout = Dropout(word_dropout)
        self.token_vectors = TokenVectors()

    @property
    def word_vectors(self) -> Optional[TokenEmbedder]:
        """The embedder named "tokens", if it works word by word."""
        embedder = getattr(self.embedder, "token_embedder_tokens", None)
        return embedder if embedder and _runs_as(embedder, *_WORD_BY_WORD) else None

    @property
    def works_word_by_word(self) -> bool:
        return _runs_as(self.embedder, BasicTextFieldEmbedder) and all(
            _runs_as(child, *_WORD_BY_WORD) for child in self.embedder.children()
        )

    @overrides(check_signature=False)
    def forward(self, inputs: WindowTensors) -> Embedded:
        words, forgets = inputs.words, self.word_dropout.active_rate()
        if forgets:
            words = _forget(words, forgets)
        if inputs.running is None and self.works_word_by_word:
            x = self._encode(self.embedder(map_tensors(words, lambda t: t[None])).squeeze(0))
            reserved = torch.stack([torch.zeros_like(self.sentinel), self.sentinel])
            return Embedded(torch.cat([reserved, x[2:]]), inputs.passages, inputs.questions)

        passages, questions = [text.tensors for text in inputs.running or ()] or [{}, {}]
        dropped = {"tokens": words["tokens"]} if forgets else {}
        # The question comes first, as in allennlp-models: Interpret numbers its results by this.
        question, passage = (
            self._running(_spelt_out(words, ids) | given | _spelt_out(dropped, ids), ids)
            for ids, given in ((inputs.questions, questions), (inputs.passages, passages))
        )
        table = torch.cat([passage.flatten(0, 1), question.flatten(0, 1)])
        rows, split = torch.arange(table.size(0), device=table.device), inputs.passages.numel()
        return Embedded(
            table, rows[:split].view_as(inputs.passages), rows[split:].view_as(inputs.questions)
        )

    def _running(self, text: TextFieldTensors, ids: Tensor) -> Tensor:
        x, length = self.embedder(text), ids.size(1)
        if x.size(1) != length:  # Right only if the rest is padding.
            counts = get_text_field_mask(text).sum(1)
            if x.size(1) < length or not counts.equal((ids > 0).sum(1)):
                raise InputError(
                    "span_reader needs one vector for each token, but text_field_embedder gives "
                    f"{x.size(1)} for {length}. Use indexers that neither add nor split tokens."
                )
            x = x[:, :length]
        ids = ids.unsqueeze(2)
        x = torch.where(ids == SENTINEL_ID, self.sentinel, self._encode(x)) * (ids > 0)
        return self.token_vectors(x).squeeze(0)

    def _encode(self, x: Tensor) -> Tensor:
        if self.project_first:
            x = self.highway(self.projection(x))
        else:
            x = self.projection(self.highway(x))
        # The norm gives words the scale of the position signal, whatever the vectors' own scale.
        return self.norm(x)


def _forget(words: TextFieldTensors, rate: float) -> TextFieldTensors:
    if "tokens" not in words:
        raise InputError(
            'span_reader: word_dropout needs an indexer "tokens" that works word by word. '
            "Set word_dropout to 0."
        )

    def forget(ids: Tensor) -> Tensor:
        return ids.masked_fill(torch.rand(ids.shape, device=ids.device) < rate, UNKNOWN)

    return words | {"tokens": map_tensors(words["tokens"], forget)}


def _spelt_out(words: TextFieldTensors, ids: Tensor) -> TextFieldTensors:
    """The tables' rows in the order of the texts, with zeros for padding as AllenNLP has them."""
    return map_tensors(words, lambda t: look_up(torch.cat([torch.zeros_like(t[:1]), t[1:]]), ids))
