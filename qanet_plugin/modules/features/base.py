"""What a feature is given, and what it gives."""

from typing import NamedTuple, Union

from allennlp.common import Registrable
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.modules.embedders.word_encoder import Embedded
from qanet_plugin.tensors import WindowTensors


class Offsets(NamedTuple):
    """What is added to the reader's states.

    The question's go in before the embedding encoder, so that an unmatched word's neighbours learn
    of it. The passage's go in after, so a passage is still encoded once for all its questions.
    """

    passage: Union[Tensor, float] = 0.0  # (batch, passage, encoded_width)
    question: Union[Tensor, float] = 0.0  # (batch, question, embedded_width)
    similarity: Union[Tensor, float] = 0.0  # (batch, passage, question)


class Feature(nn.Module, Registrable):
    """Its constructor may ask for `vocab`, `embedded_width` and `encoded_width`."""

    reads_fields: tuple[str, ...] = ()  # The keys that it reads from `inputs.fields`.

    @overrides(check_signature=False)
    def forward(self, inputs: WindowTensors, embedded: Embedded) -> Offsets:
        raise NotImplementedError
