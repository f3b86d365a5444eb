"""Blocks of residual sublayers, as in the paper."""

from typing import Optional

import torch
from allennlp.modules import Seq2SeqEncoder
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.modules.basics import boolean_mask
from qanet_plugin.modules.encoders.sublayers import Sublayer


def position_signal(length: int, width: int, device: torch.device) -> Tensor:
    """Fixed sines and cosines of the position, (length, width)."""
    rates = 1e-4 ** (torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device).unsqueeze(1) * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


class SublayerStack(Seq2SeqEncoder):
    """Sublayers with stochastic depth, followed by a layer norm. The output is zero on padding."""

    def __init__(
        self, sublayers: list[Sublayer], hidden_size: int, block_size: int, last_survival: float
    ) -> None:
        super().__init__()
        self.sublayers = nn.ModuleList(sublayers)
        self.norm = nn.LayerNorm(hidden_size)
        self.hidden_size, self.block_size, self.last_survival = (
            hidden_size,
            block_size,
            last_survival,
        )

    @overrides(check_signature=False)
    def forward(self, inputs: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        x, mask = inputs, boolean_mask(inputs, mask)
        # In the weights' type, so that under autocast the residual sum stays in float32.
        signal = position_signal(x.size(1), self.hidden_size, x.device).to(self.norm.weight.dtype)
        for index, survives in enumerate(self.survivors().tolist()):
            if index % self.block_size == 0:
                x = x + signal
            if survives:
                x = self.sublayers[index](x, mask)
        return self.norm(x) * mask.unsqueeze(2)

    def survivors(self, device: Optional[torch.device] = None) -> Tensor:
        """In training, sublayer l of L runs with probability `1 - (l / L) (1 - last_survival)`."""
        count = len(self.sublayers)
        if not self.training:
            return torch.ones(count, dtype=torch.bool, device=device)
        depth = torch.arange(1, count + 1, device=device) / count
        return torch.rand(count, device=device) < 1 - depth * (1 - self.last_survival)

    @overrides
    def get_input_dim(self) -> int:
        return self.hidden_size

    @overrides
    def get_output_dim(self) -> int:
        return self.hidden_size

    @overrides
    def is_bidirectional(self) -> bool:
        return False  # AllenNLP asks whether the output splits into a forward and a backward half.
