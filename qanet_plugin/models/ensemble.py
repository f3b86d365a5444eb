"""An ensemble of trained readers."""

import math
from collections.abc import Iterable
from typing import Any, Optional

import torch
from allennlp.common import Lazy
from allennlp.data import Vocabulary
from allennlp.models import Model
from overrides import overrides
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.models.member import Member, ModelOfMembers
from qanet_plugin.modules.reading import Reading
from qanet_plugin.tensors import Labels


def _log_mean(log_probabilities: Iterable[Tensor]) -> Tensor:
    stacked = torch.stack(list(log_probabilities))
    return stacked.logsumexp(0) - math.log(len(stacked))


@Model.register("reader_ensemble")
class ReaderEnsemble(ModelOfMembers):
    """Averages its members' probabilities: of each start, of each end and of "no answer"."""

    def __init__(
        self, vocab: Vocabulary, *, members: dict[str, Lazy[Member]], **kwargs: Any
    ) -> None:
        built = [
            member.construct(serialization_dir=kwargs["serialization_dir"], name=name)
            for name, member in sorted(members.items())
        ]
        kwargs.setdefault("max_answer_length", max(m.model.max_answer_length for m in built))
        super().__init__(vocab, **kwargs)
        self.members = nn.ModuleList(built)

    @overrides
    def attention(self, batch: QuestionBatch) -> Tensor:
        members: Iterable[Any] = self.members
        return torch.stack([m.model.attention(m.indexed(batch)) for m in members]).mean(0)

    @overrides
    def read(self, batch: QuestionBatch, labels: Optional[Labels]) -> Reading:
        members: Iterable[Any] = self.members
        readings = [m.model.calibrated(m.model.read(m.indexed(batch), labels)) for m in members]
        no = _log_mean(logsigmoid(reading.no_answer) for reading in readings)
        yes = _log_mean(logsigmoid(-reading.no_answer) for reading in readings)
        return Reading(
            _log_mean(reading.start for reading in readings),
            _log_mean(reading.end for reading in readings),
            no - yes,
            torch.stack([reading.loss for reading in readings]).mean(),
        )
