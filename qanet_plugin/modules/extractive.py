"""A Hugging Face encoder as a function of word pieces."""

from collections.abc import Sequence
from typing import Any

import torch
from overrides import overrides
from torch import Tensor, nn


class Extractive(nn.Module):
    """A reader has its own head for spans. A ranker keeps its head for relevance, and gets one."""

    def __init__(self, transformer: Any, input_names: Sequence[str], is_ranker: bool) -> None:
        super().__init__()
        self.transformer, self.input_names = transformer, list(input_names)
        self.span_head = nn.Linear(transformer.config.hidden_size, 2) if is_ranker else None
        if self.span_head:
            nn.init.normal_(self.span_head.weight, std=0.02)
            nn.init.zeros_(self.span_head.bias)
        depth = transformer.config.num_hidden_layers
        self._distilled_layers = (depth // 2, depth * 5 // 6)
        self.register_load_state_dict_pre_hook(_unpack)

    @overrides(check_signature=False)
    def forward(self, *inputs: Tensor) -> dict[str, Tensor]:
        """`logits` of the start and the end, (batch, pieces, 2).

        A ranker adds `relevance`, (batch,), and a reader two layers' `states` for a student.
        """
        named = dict(zip(self.input_names, inputs, strict=True))
        output = self.transformer(**named, output_hidden_states=True)
        states: Any = getattr(output, "hidden_states", None)
        if self.span_head:
            return {"logits": self.span_head(states[-1]), "relevance": output.logits[:, 0]}
        outputs = {"logits": torch.stack([output.start_logits, output.end_logits], dim=2)}
        if states and states[0].shape[:2] == states[-1].shape[:2] == inputs[0].shape:
            outputs["states"] = torch.stack([states[at] for at in self._distilled_layers], dim=2)
        return outputs


def rounded_rows(matrix: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Whole numbers from `-levels` to `levels`, and what to multiply each row of them by."""
    steps = matrix.abs().amax(1, keepdim=True).clamp(min=1e-12) / levels
    return (matrix / steps).round().to(torch.int8), steps


def _unpack(module: Extractive, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """`squad-pack` stores a matrix as its `rounded_rows`."""
    for key in [key for key in state if key.startswith(prefix) and key.endswith(".codes")]:
        name = key.removesuffix(".codes")
        state[name] = state.pop(key) * state.pop(f"{name}.steps")
