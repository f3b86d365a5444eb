"""A verifier that is trained on top of a frozen reader."""

from typing import Any, Optional, cast

import torch
from allennlp.common import Lazy
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.errors import InputError
from qanet_plugin.models.member import Member, ModelOfMembers
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.reading import Reading
from qanet_plugin.modules.verifier.base import Verifier
from qanet_plugin.tensors import Labels


@Model.register("verified_reader")
class VerifiedReader(ModelOfMembers):
    """The verifier revises what the reader says, after any verifier that the reader has itself."""

    def __init__(
        self, vocab: Vocabulary, *, reader: Lazy[Member], verifier: Lazy[Verifier], **kwargs: Any
    ) -> None:
        member = reader.construct(serialization_dir=kwargs["serialization_dir"], name="reader")
        if not isinstance(member.model, SpanReader):
            raise InputError("verified_reader: the reader must be an archive of a span_reader.")
        kwargs.setdefault("max_answer_length", member.model.max_answer_length)
        super().__init__(vocab, **kwargs)
        self.reader = member
        self.verifier = member.model.build_verifier(verifier)

    @overrides
    def attention(self, batch: QuestionBatch) -> torch.Tensor:
        return self.reader.model.attention(self.reader.indexed(batch))

    @overrides
    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        reader = cast(SpanReader, self.reader.model)
        with torch.no_grad():
            inputs = self.reader.indexed(batch).tensors(reader.vocab, self.device)
            evidence = reader.forward_tensors(inputs, None if self.training else labels)
        return self.verifier(evidence._replace(reading=reader.calibrated(evidence.reading)), labels)
