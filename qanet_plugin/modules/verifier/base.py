"""What a verifier is given, and what it gives."""

from typing import Any, NamedTuple, Optional

from allennlp.common import Registrable
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.modules.reading import ReaderStates, Reading
from qanet_plugin.tensors import Labels, WindowTensors


class Evidence(NamedTuple):
    """All that a verifier may look at."""

    inputs: WindowTensors
    states: ReaderStates
    reading: Reading
    word_vectors: Any  # The reader's embedder for `inputs.words["tokens"]`.
    max_answer_length: int


class Verifier(nn.Module, Registrable):
    """Revises a reading's `no_answer`, and adds its own loss if there are labels.

    Its constructor may ask for `vocab`, `state_widths` (of M0, M1 and M2), `question_width`,
    `reread_width` (0 without `reread_question`) and `vector_width`.
    """

    reads_fields: tuple[str, ...] = ()  # The keys that it reads from `evidence.inputs.fields`.

    @overrides(check_signature=False)
    def forward(self, evidence: Evidence, labels: Optional[Labels]) -> Reading:
        raise NotImplementedError


def answerability_loss(no_answer: Tensor, spans: Tensor) -> Tensor:
    """Cross-entropy of the log-odds of "no answer", summed over the labelled windows."""
    losses = functional.binary_cross_entropy_with_logits(
        no_answer, (spans[:, 0] == 0).float(), reduction="none"
    )
    return (losses * (spans[:, 0] >= 0)).sum()
