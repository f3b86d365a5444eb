"""A Hugging Face encoder as a function of word pieces."""

from collections.abc import Sequence
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn


class Extractive(nn.Module):
    """The logits of the answer's start and end, and the states that a student can learn from."""

    def __init__(self, transformer: Any, input_names: Sequence[str]) -> None:
        super().__init__()
        self.transformer, self.input_names = transformer, list(input_names)
        depth = transformer.config.num_hidden_layers
        self._distilled_layers = (depth // 2, depth * 5 // 6)

    @overrides(check_signature=False)
    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        """`logits` (batch, pieces, 2), and `states` (batch, pieces, 2, width) if it has any."""
        named = dict(zip(self.input_names, inputs, strict=True))
        output = self.transformer(**named, output_hidden_states=True)
        outputs = {"logits": torch.stack([output.start_logits, output.end_logits], dim=2)}
        states = getattr(output, "hidden_states", None)
        if states and states[0].shape[:2] == states[-1].shape[:2] == inputs[0].shape:
            outputs["states"] = torch.stack([states[at] for at in self._distilled_layers], dim=2)
        return outputs
