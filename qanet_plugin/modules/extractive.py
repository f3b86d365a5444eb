"""A Hugging Face extractive reader as a function of word pieces."""

from collections.abc import Sequence
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn


class Extractive(nn.Module):
    """The logits of the start and of the end, and the states that a student can learn from."""

    def __init__(self, transformer: Any, input_names: Sequence[str]) -> None:
        super().__init__()
        self.transformer, self.input_names = transformer, list(input_names)
        depth = transformer.config.num_hidden_layers
        self._taught_layers = (depth // 2, depth * 5 // 6)

    @overrides(check_signature=False)
    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """(batch, pieces, 2), and two layers' (batch, pieces, width) if the model has them."""
        named = dict(zip(self.input_names, inputs, strict=True))
        output = self.transformer(**named, output_hidden_states=True)
        logits = torch.stack([output.start_logits, output.end_logits], dim=2)
        states = getattr(output, "hidden_states", None)
        return logits, *(states[layer] for layer in self._taught_layers if states)
