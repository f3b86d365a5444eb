"""A reader with what it needs only while it learns from a teacher."""

from functools import partial
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.data.indexers import UNKNOWN
from qanet_plugin.data.tensors import WindowTensors
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.modules.basics import look_up
from qanet_plugin.modules.reading import Reading
from recipes.gpu.devices import half_precision
from recipes.gpu.teacher import Opinion

_HEAT = 2.0
_FREE_WIDTH, _FREE_SCALE = 64, 0.15  # A small scale keeps a rare word's few steps small.


class VectorChanges(nn.Module):
    """What is added to each word's vector: from the teacher's vectors, and from free numbers."""

    theirs: Tensor

    def __init__(self, theirs: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("theirs", theirs)
        self.embedding = nn.Embedding(len(theirs), _FREE_WIDTH)
        nn.init.zeros_(self.embedding.weight)
        self.mix = nn.Linear(theirs.size(1) + _FREE_WIDTH, width, bias=False)

    @overrides(check_signature=False)
    def forward(self, ids: Tensor) -> Tensor:
        free = _FREE_SCALE * look_up(self.embedding.weight, ids)
        both = torch.cat([look_up(self.theirs, ids), free], dim=-1)
        return self.mix(both) * (ids > UNKNOWN).unsqueeze(-1)


class Student(nn.Module):
    """The states after the `taps`, sublayers of the model encoder, predict the teacher's."""

    def __init__(self, reader: SpanReader, theirs: Tensor, taps: list[int], count: int) -> None:
        super().__init__()
        encoder: Any = reader.network.model_encoder
        self.reader = reader
        self.changes = VectorChanges(theirs, self._vectors.get_output_dim())
        self.heads = nn.ModuleList(nn.Linear(encoder.get_output_dim(), count) for _ in taps)
        self._states: dict[int, Tensor] = {}
        self._vectors.register_forward_hook(lambda _, ids, own: own + self.changes(ids[0]))
        for number, tap in enumerate(taps):
            encoder.sublayers[tap].register_forward_hook(partial(self._keep, number))

    @property
    def _vectors(self) -> Any:
        return self.reader.network.words.word_vectors

    def _keep(self, number: int, _: nn.Module, __: object, states: Tensor) -> None:
        self._states[number] = states

    @torch.no_grad()
    def weights(self) -> dict[str, Tensor]:
        """The reader's own, with the changes to its vectors made."""
        name = next(name for name, part in self.reader.named_modules() if part is self._vectors)
        table = self._vectors(torch.arange(len(self._vectors.weight), device=self.reader.device))
        weights = self.reader.state_dict() | {f"{name}.weight": table}
        return {name: weight.cpu() for name, weight in weights.items()}

    @overrides(check_signature=False)
    def forward(
        self, inputs: WindowTensors, spans: Tensor, trust: Tensor, teacher: Opinion, weight: Tensor
    ) -> Tensor:
        """The loss, with this weight on the states."""
        with half_precision(spans.device):
            reading = self.reader.examine(inputs).reading
            guesses = [
                head(functional.layer_norm(self._states.pop(number), (head.weight.size(1),)))  # type: ignore[operator]
                for number, head in enumerate(self.heads)
            ]
        errors = (torch.stack(guesses) - teacher.states).float().square().mean((0, 3))
        states = (errors * teacher.has_state).sum() / teacher.has_state.sum()
        return scores_loss(reading, spans, trust, teacher).mean() + weight * states


def scores_loss(reading: Reading, spans: Tensor, trust: Tensor, teacher: Opinion) -> Tensor:
    """For each window: against a blend of its label and the teacher, and then the teacher, warm."""
    ours = torch.stack([reading.start, reading.end], dim=2).clamp(min=-1e3)
    theirs, has_answer = teacher.scores[:, 1:], spans[:, 0] > 0
    places = torch.arange(1, ours.size(1), device=ours.device).unsqueeze(1)
    labels = (places == spans.unsqueeze(1)).float()
    where = theirs.softmax(1).lerp(labels, (trust * has_answer).view(-1, 1, 1))
    no_answer = teacher.no_answer.sigmoid().lerp((~has_answer).float(), trust)
    pointing = -no_answer * ours[:, 0].sum(1) - (1 - no_answer) * (where * ours[:, 1:]).sum((1, 2))

    warm = (theirs.clamp(min=-1e3) / _HEAT).log_softmax(1)
    spread = (warm.exp() * (warm - (ours[:, 1:] / _HEAT).log_softmax(1))).sum((1, 2))
    entropy = partial(functional.binary_cross_entropy_with_logits, reduction="none")
    odds = entropy(reading.no_answer / _HEAT, (teacher.no_answer / _HEAT).sigmoid())
    warm_loss = _HEAT**2 * (0.5 * (1 - no_answer / 2) * spread + odds)
    return pointing + 2 * entropy(reading.no_answer, no_answer) + warm_loss
