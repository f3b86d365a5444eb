"""QANet's encoder: a stack of blocks of convolutions, self-attention and a feed-forward layer."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from typing import Optional

import torch
from allennlp.modules import Seq2SeqEncoder
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.errors import InputError
from qanet_plugin.modules.kernels import library
from qanet_plugin.modules.kernels.operators import LANES
from qanet_plugin.modules.sublayers import Convolution, FeedForward, SelfAttention, Sublayer

logger = logging.getLogger(__name__)


def position_signal(length: int, width: int, device: torch.device) -> Tensor:
    """Fixed sines and cosines of the position, (length, width)."""
    rates = 1e-4 ** (torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device).unsqueeze(1) * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


@Seq2SeqEncoder.register("qanet_blocks")
class QaNetBlocks(Seq2SeqEncoder):
    """The encoder of Yu et al. (2018), followed by a layer norm. The output is zero on padding.

    `dropout` applies to every other sublayer. In training, sublayer l of the stack's L is skipped
    with probability `(l / L) * (1 - last_survival)`.
    """

    def __init__(
        self,
        *,
        hidden_size: int,
        num_blocks: int = 1,
        num_convolutions: int = 4,
        kernel_size: int = 7,
        num_heads: int = 8,
        feed_forward_size: Optional[int] = None,
        dropout: float = 0.1,
        last_survival: float = 0.9,
    ) -> None:
        super().__init__()
        if num_heads < 1 or hidden_size % num_heads:
            raise InputError(
                f"qanet_blocks: num_heads ({num_heads}) does not divide hidden_size "
                f"({hidden_size}). Change one of them."
            )
        if kernel_size % 2 == 0:
            raise InputError(f"qanet_blocks: kernel_size must be odd, not {kernel_size}.")
        inner_size = feed_forward_size or hidden_size
        block: list[Callable[[float], Sublayer]] = [
            *[partial(Convolution, hidden_size, kernel_size)] * num_convolutions,
            partial(SelfAttention, hidden_size, num_heads),
            partial(FeedForward, hidden_size, inner_size),
        ]
        self.sublayers = nn.ModuleList(
            make(0.0 if index % 2 else dropout) for index, make in enumerate(block * num_blocks)
        )
        self.norm = nn.LayerNorm(hidden_size)
        self._hidden_size = hidden_size
        self._block_size = len(block)
        self._last_survival = last_survival
        self._use_kernels = hidden_size % LANES == 0 and inner_size % LANES == 0

    @overrides
    def get_input_dim(self) -> int:
        return self._hidden_size

    @overrides
    def get_output_dim(self) -> int:
        return self._hidden_size

    @overrides
    def is_bidirectional(self) -> bool:
        return False  # AllenNLP asks whether the output splits into a forward and a backward half.

    def compile_sublayers(self) -> None:
        """Run the sublayers under `torch.compile`, for any length, in place of the CPU kernels."""
        if not shutil.which(library.compiler()):
            logger.warning("torch.compile needs a C++ compiler, and there is none. Not compiling.")
            return
        self._use_kernels = False
        for sublayer in self.sublayers:
            sublayer.branch = torch.compile(sublayer.branch, dynamic=True)  # type: ignore

    @overrides(check_signature=False)
    def forward(self, inputs: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        if mask is None:
            mask = torch.ones_like(inputs[:, :, 0], dtype=torch.bool)
        signal = position_signal(inputs.size(1), self._hidden_size, inputs.device)
        if self._use_kernels and library.can_run(inputs):
            return self._forward_packed(inputs, mask, signal)
        outputs = self._stack(inputs, signal, lambda sublayer, x: sublayer(x, mask))
        return outputs * mask.unsqueeze(2)

    def _forward_packed(self, inputs: Tensor, mask: Tensor, signal: Tensor) -> Tensor:
        places = mask.flatten().nonzero().squeeze(1)
        bounds = functional.pad(mask.sum(1).cumsum(0), (1, 0))
        flat = inputs.flatten(0, 1)
        packed = self._stack(
            flat.index_select(0, places),
            signal.index_select(0, places % inputs.size(1)),
            lambda sublayer, x: sublayer.forward_packed(x, bounds),
        )
        return torch.zeros_like(flat).index_copy_(0, places, packed).view_as(inputs)

    def _stack(
        self, x: Tensor, signal: Tensor, apply: Callable[[Sublayer, Tensor], Tensor]
    ) -> Tensor:
        for index, survives in enumerate(self._survivors()):
            if index % self._block_size == 0:
                x = x + signal
            if survives:
                x = apply(self.sublayers[index], x)  # type: ignore[arg-type]
        return self.norm(x)

    def _survivors(self) -> list[bool]:
        count = len(self.sublayers)
        if not self.training:
            return [True] * count
        # Drawn on the CPU, so that a GPU is never waited for.
        depth = torch.arange(1, count + 1) / count
        return (torch.rand(count) < 1 - depth * (1 - self._last_survival)).tolist()
