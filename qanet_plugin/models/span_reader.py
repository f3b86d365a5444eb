"""The `span_reader` model: QANet or BiDAF, depending on its encoders."""

from typing import Any, Optional

from allennlp.common import Lazy, Params
from allennlp.data import Vocabulary
from allennlp.models import Model
from allennlp.modules import Seq2SeqEncoder, TextFieldEmbedder
from allennlp.modules.matrix_attention import MatrixAttention
from allennlp.nn import InitializerApplicator
from overrides import overrides
from torch import Tensor
from torch.nn import functional

from qanet_plugin.archives.settings import use_own_files
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.modules.distillation import states_loss
from qanet_plugin.modules.embedders.word_encoder import WordEncoder
from qanet_plugin.modules.features.base import Feature
from qanet_plugin.modules.network import Pointer, ReaderNetwork
from qanet_plugin.modules.reading import ReaderStates, Reading
from qanet_plugin.modules.spans import sentinel_log_odds, span_loss
from qanet_plugin.modules.verifier.base import Evidence, Verifier
from qanet_plugin.tensors import Labels, WindowTensors

# `name: true` is short for naming the feature in `features`.
_SWITCHES = ("match_features", "close_matches")


@Model.register("span_reader")
class SpanReader(WindowModel):
    """Points at the answer's first and last token, or at the sentinel.

    `word_dropout` is the share of a batch's words that lose their vector. `independent_span_loss`
    weighs a second pointer, which has no sentinel. With `reread_question`, the model encoder reads
    the question after the passage.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        text_field_embedder: TextFieldEmbedder,
        embedding_encoder: Seq2SeqEncoder,
        model_encoder: Seq2SeqEncoder,
        attention: Optional[MatrixAttention] = None,
        end_encoder: Optional[Seq2SeqEncoder] = None,
        features: Optional[list[Lazy[Feature]]] = None,
        verifier: Optional[Lazy[Verifier]] = None,
        num_passes: int = 3,
        num_highway_layers: int = 2,
        project_first: bool = False,
        reread_question: bool = False,
        word_dropout: float = 0.0,
        highway_dropout: float = 0.0,
        independent_span_loss: float = 0.0,
        dropout: float = 0.1,
        initializer: Optional[InitializerApplicator] = None,
        **kwargs: Any,
    ) -> None:
        switched_on = [Lazy(Feature.by_name(n)) for n in _SWITCHES if kwargs.pop(n, False)]
        super().__init__(vocab, **kwargs)
        width, encoded = embedding_encoder.get_input_dim(), embedding_encoder.get_output_dim()
        self.network = ReaderNetwork(
            words=WordEncoder(
                text_field_embedder,
                width,
                num_highway_layers,
                project_first,
                word_dropout,
                highway_dropout,
            ),
            embedding_encoder=embedding_encoder,
            attention=attention,
            model_encoder=model_encoder,
            end_encoder=end_encoder,
            num_passes=num_passes,
            features=[
                feature.construct(vocab=vocab, embedded_width=width, encoded_width=encoded)
                for feature in (*switched_on, *(features or ()))
            ],
            reread_question=reread_question,
            dropout=dropout,
        )
        self.pointer = Pointer(self.network.widths)
        self.independent_pointer = Pointer(self.network.widths) if independent_span_loss else None
        self.verifier = self.build_verifier(verifier) if verifier else None
        self._independent_span_loss = independent_span_loss
        if initializer:
            initializer(self)

    @staticmethod
    def settings_besides_arguments() -> dict[str, Any]:
        return dict.fromkeys(_SWITCHES, bool)

    @classmethod
    @overrides(check_signature=False)
    def from_params(cls, params: Params, *args: Any, **extras: Any) -> "SpanReader":
        if switched_on := [name for name in _SWITCHES if params.pop_bool(name, False)]:
            listed = params.params.get("features") or []
            kinds = [item["type"] if isinstance(item, dict) else item for item in listed]
            params["features"] = [name for name in switched_on if name not in kinds] + listed
        params.pop("compile", None)  # Archives and stopped runs of format 3 may have it.
        use_own_files(params, extras.get("serialization_dir"))
        return super().from_params(params, *args, **extras)

    def build_verifier(self, verifier: Lazy[Verifier]) -> Verifier:
        """A verifier that fits this reader."""
        vectors = self.network.words.word_vectors
        return verifier.construct(
            vector_width=vectors.get_output_dim() if vectors else 0,
            vocab=self.vocab,
            state_widths=self.network.widths,
            question_width=self.network.embedding_encoder.get_output_dim(),
            reread_width=self.network.widths[2] if self.network.question_projection else 0,
        )

    @overrides
    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        evidence = self.forward_tensors(batch.tensors(self.vocab, self.device), labels)
        if not (self.training and batch.teacher_scores):
            return evidence.reading
        loss = evidence.reading.loss + states_loss(evidence.states, batch.teacher_scores)
        return evidence.reading._replace(loss=loss)

    @overrides
    def attention(self, batch: QuestionBatch) -> Tensor:
        return self.network(batch.tensors(self.vocab, self.device)).attention()

    def forward_tensors(self, inputs: WindowTensors, labels: Optional[Labels] = None) -> Evidence:
        states = self.network(inputs)
        start, end = self.pointer(states.modelled, states.passage_mask)
        no_answer = sentinel_log_odds(start.detach(), end.detach(), self.max_answer_length)
        loss = self._loss(states, start, end, labels) if labels else start.new_zeros(())
        reading, vectors = Reading(start, end, no_answer, loss), self.network.words.word_vectors
        evidence = Evidence(inputs, states, reading, vectors, self.max_answer_length)
        if self.verifier:
            return evidence._replace(reading=self.verifier(evidence, labels))
        return evidence

    def _loss(self, states: ReaderStates, start: Tensor, end: Tensor, labels: Labels) -> Tensor:
        spans = labels.spans
        offset = functional.pad(labels.no_answer_offset.unsqueeze(1), (0, start.size(1) - 1))
        loss = span_loss((start + offset).log_softmax(1), (end + offset).log_softmax(1), spans)
        if self.independent_pointer:
            # Hu et al.: a second pointer that has no sentinel to hide behind.
            words_only = functional.pad(states.passage_mask[:, 1:], (1, 0))
            second_start, second_end = self.independent_pointer(states.modelled, words_only)
            answerable = spans.masked_fill(spans == 0, -100)
            loss = loss + self._independent_span_loss * span_loss(
                second_start, second_end, answerable
            )
        return loss
