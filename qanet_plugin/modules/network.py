"""The reader that QANet and BiDAF share: embed, encode, attend, model and point."""

import re
from collections.abc import Sequence
from typing import Optional

import torch
from allennlp.common.checks import check_dimensions_match
from allennlp.modules import Seq2SeqEncoder
from allennlp.modules.matrix_attention import MatrixAttention
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.errors import InputError
from qanet_plugin.modules.attention import Trilinear, attention_flow
from qanet_plugin.modules.basics import Dropout, look_up, masked
from qanet_plugin.modules.embedders.word_encoder import WordEncoder
from qanet_plugin.modules.features.base import Feature
from qanet_plugin.modules.joined import Joined
from qanet_plugin.modules.reading import ReaderStates
from qanet_plugin.tensors import WindowTensors


class Pointer(nn.Module):
    """Log-probabilities of the start, from `[M0; M1]`, and of the end, from `[M0; M2]`."""

    def __init__(self, widths: tuple[int, int, int]) -> None:
        super().__init__()
        self.start = nn.Linear(widths[0] + widths[1], 1, bias=False)
        self.end = nn.Linear(widths[0] + widths[2], 1, bias=False)

    @overrides(check_signature=False)
    def forward(
        self, modelled: tuple[Tensor, Tensor, Tensor], mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        m0, m1, m2 = modelled
        start = self.start(torch.cat([m0, m1], dim=2)).squeeze(2)
        end = self.end(torch.cat([m0, m2], dim=2)).squeeze(2)
        return masked(start, mask).log_softmax(1), masked(end, mask).log_softmax(1)


class ReaderNetwork(nn.Module):
    """M0, M1 and M2 are the last three of: the model encoder's input, its output after each pass,
    and the end encoder's output."""

    def __init__(
        self,
        *,
        words: WordEncoder,
        embedding_encoder: Seq2SeqEncoder,
        attention: Optional[MatrixAttention],
        model_encoder: Seq2SeqEncoder,
        end_encoder: Optional[Seq2SeqEncoder],
        num_passes: int,
        features: Sequence[Feature] = (),
        reread_question: bool = False,
        dropout: float,
    ) -> None:
        super().__init__()
        encoded = embedding_encoder.get_output_dim()
        before, after = model_encoder.get_input_dim(), model_encoder.get_output_dim()
        widths = [before] + [after] * num_passes
        if num_passes > 1:
            check_dimensions_match(
                before, after, "model_encoder input", "its output (num_passes > 1)"
            )
        if end_encoder:
            check_dimensions_match(
                end_encoder.get_input_dim(), after, "end_encoder input", "model_encoder output"
            )
            widths.append(end_encoder.get_output_dim())
        if len(widths) < 3:
            raise InputError(
                f"span_reader: num_passes is {num_passes}, but must be at least 2, "
                "or 1 with an end_encoder."
            )
        self.words = words
        self.embedding_encoder = embedding_encoder
        self._feature_names = [self._add_feature(feature) for feature in features]
        self.question_projection = nn.Linear(4 * encoded, before) if reread_question else None
        self.attention = attention or Trilinear(encoded)
        self.projection = nn.Linear(4 * encoded, before)
        self.model_encoder = model_encoder
        self.end_encoder = end_encoder
        self.dropout = Dropout(dropout)
        self.widths = (widths[-3], widths[-2], widths[-1])
        self._num_passes = num_passes

    def _add_feature(self, feature: Feature) -> str:
        """Its weights are named for its class, as in `close_matches.similarity`."""
        name = re.sub("(?<=.)([A-Z])", r"_\1", type(feature).__name__).lower()
        later = ("question_projection", "attention", "projection", "model_encoder", "end_encoder")
        while hasattr(self, name) or name in (*later, "dropout", "widths"):
            name += "_feature"
        self.add_module(name, feature)
        return name

    @overrides(check_signature=False)
    def forward(self, inputs: WindowTensors) -> ReaderStates:
        embedded = self.words(inputs)
        passage_ids = look_up(inputs.passages, inputs.passage_index)
        passage_mask, question_mask = passage_ids > 0, inputs.questions > 0
        distinct = self.dropout(look_up(embedded.table, embedded.passages))
        passage = look_up(
            self.embedding_encoder(distinct, inputs.passages > 0), inputs.passage_index
        )
        question = look_up(embedded.table, embedded.questions)
        same_word: Tensor | float = 0.0
        for name in self._feature_names:
            offsets = self.get_submodule(name)(inputs, embedded)
            passage, question = passage + offsets.passage, question + offsets.question
            same_word = same_word + offsets.similarity
        question = self.embedding_encoder(self.dropout(question), question_mask)

        similarity = self.attention(passage, question) + same_word
        flow = self.projection(
            attention_flow(similarity, passage, question, passage_mask, question_mask)
        )
        if self.question_projection:
            back = attention_flow(
                similarity.transpose(1, 2), question, passage, question_mask, passage_mask
            )
            joined = Joined(passage_mask, question_mask)
            both = self._model(joined.join(flow, self.question_projection(back)), joined.mask)
            (m0, m1, m2), reread = map(joined.passage, both), joined.question(both[-1])
        else:
            (m0, m1, m2), reread = self._model(flow, passage_mask), None
        return ReaderStates(
            (m0, m1, m2), passage, question, similarity, passage_mask, question_mask, reread
        )

    def _model(self, flow: Tensor, mask: Tensor) -> list[Tensor]:
        modelled = [flow]
        for encoder in [self.model_encoder] * self._num_passes + [self.end_encoder]:
            if encoder is not None:
                modelled.append(encoder(self.dropout(modelled[-1]), mask))
        return modelled[-3:]
