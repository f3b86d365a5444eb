"""A stack of residual sublayers, run by the CPU kernels where they can be used."""

import logging
import shutil
from collections.abc import Callable, Iterable
from typing import Any, Optional

import torch
from allennlp.modules import Seq2SeqEncoder
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.modules.encoders.sublayers import SelfAttention, Sublayer
from qanet_plugin.modules.kernels import guards, library, operators

logger = logging.getLogger(__name__)

_STORED_POSITIONS = 512


def position_signal(length: int, width: int, device: torch.device) -> Tensor:
    """Fixed sines and cosines of the position, (length, width)."""
    rates = 1e-4 ** (torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(length, device=device).unsqueeze(1) * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


class SublayerStack(Seq2SeqEncoder):
    """Sublayers with stochastic depth, followed by a layer norm. The output is zero on padding.

    The position signal is added before every `signal_period` sublayers. In training, sublayer l
    of L is skipped with probability `(l / L) * (1 - last_survival)`.
    """

    _signal: Tensor

    def __init__(
        self, sublayers: list[Sublayer], hidden_size: int, signal_period: int, last_survival: float
    ) -> None:
        super().__init__()
        self.sublayers = nn.ModuleList(sublayers)
        self.norm = nn.LayerNorm(hidden_size)
        self._hidden_size = hidden_size
        self._signal_period = signal_period
        self._last_survival = last_survival
        signal = position_signal(_STORED_POSITIONS, hidden_size, self.norm.weight.device)
        self.register_buffer("_signal", signal, persistent=False)
        # A CUDA graph cannot skip a sublayer. It runs them all, and multiplies some by zero.
        self.draws_on_device = False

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
        if not shutil.which(library.compiler()[0]):
            logger.warning("torch.compile needs a C++ compiler, and there is none. Not compiling.")
            return
        sublayers: Iterable[Any] = self.sublayers
        # Every kind of sublayer, with and without dropout, counts as a new form of one function.
        torch._dynamo.config.recompile_limit = max(64, torch._dynamo.config.recompile_limit)
        for sublayer in sublayers:
            sublayer.compiled = torch.compile(sublayer.residual, dynamic=True)

    @overrides(check_signature=False)
    def forward(self, inputs: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        if mask is None:
            mask = torch.ones_like(inputs[:, :, 0], dtype=torch.bool)
        mask = mask.bool().expand(inputs.shape[:2])
        signal = self._signal_for(inputs)
        if self._fits_kernels(inputs, mask):
            return self._forward_packed(inputs, mask, signal)
        bias = self._shared_bias(inputs, mask) if inputs.is_cuda else None

        def apply(layer: Sublayer, x: Tensor, *gate: Tensor) -> Tensor:
            takes_bias = bias is not None and guards.is_stock(layer, SelfAttention)
            return layer(x, bias if takes_bias else mask, *gate)

        with operators.same_precision():
            return self._stack(inputs, signal, apply) * mask.unsqueeze(2)

    def _signal_for(self, inputs: Tensor) -> Tensor:
        length, device = inputs.size(1), inputs.device
        if guards.is_recorded() or length > _STORED_POSITIONS:
            signal = position_signal(length, self._hidden_size, device)
        else:
            signal = self._signal[:length]
        # Under autocast, the sum that runs through the stack stays in float32.
        return signal.to(torch.float32 if torch.is_autocast_enabled(device.type) else inputs.dtype)

    def _shared_bias(self, inputs: Tensor, mask: Tensor) -> Optional[Tensor]:
        """The mask as a GPU's attention reads it. Each sublayer would launch this work again."""
        if not any(isinstance(s, SelfAttention) and not s.causal for s in self.sublayers):
            return None
        is_cast = torch.is_autocast_enabled("cuda")
        dtype = torch.get_autocast_dtype("cuda") if is_cast else inputs.dtype
        return inputs.new_full(mask.shape, -torch.inf, dtype=dtype).masked_fill_(mask, 0)

    def _fits_kernels(self, inputs: Tensor, mask: Tensor) -> bool:
        width = self._hidden_size
        return (
            guards.can_run(inputs)
            and not self.draws_on_device
            and inputs.shape[2:] == (width,)
            and guards.is_stock(self.norm, nn.LayerNorm)
            and all(isinstance(s, Sublayer) and s.fits_kernel(width) for s in self.sublayers)
            # Packing would close a gap in the mask, and bring words together that are apart.
            and not (mask[:, 1:] > mask[:, :-1]).any()
        )

    def _forward_packed(self, inputs: Tensor, mask: Tensor, signal: Tensor) -> Tensor:
        places = mask.flatten().nonzero().squeeze(1)
        bounds = functional.pad(mask.sum(1).cumsum(0), (1, 0))
        flat = inputs.flatten(0, 1)
        packed = self._stack(
            flat.index_select(0, places),
            signal.index_select(0, places % inputs.size(1)),
            lambda sublayer, x: sublayer.forward_packed(x, bounds),
            Tensor.add_,  # No kernel keeps its output, and nothing else sees it.
        )
        return torch.zeros_like(flat).index_copy_(0, places, packed).view_as(inputs)

    def _stack(
        self,
        x: Tensor,
        signal: Tensor,
        apply: Callable[..., Tensor],
        add: Callable[[Tensor, Tensor], Tensor] = Tensor.add,
    ) -> Tensor:
        for index, survives in enumerate(self._survivors(x.device)):
            if index % self._signal_period == 0:
                x = add(x, signal)
            if isinstance(survives, Tensor):
                x = apply(self.sublayers[index], x, survives)
            elif survives:
                x = apply(self.sublayers[index], x)
        return self.norm(x)

    def _survivors(self, device: torch.device) -> Iterable[bool | Tensor]:
        count = len(self.sublayers)
        if not self.training or (self.draws_on_device and self._last_survival == 1):
            return [True] * count
        # Otherwise they are drawn on the CPU, so that a GPU is never waited for.
        place = device if self.draws_on_device else None
        depth = torch.arange(1, count + 1, device=place) / count
        survives = torch.rand(count, device=place) < 1 - depth * (1 - self._last_survival)
        if not self.draws_on_device:
            return survives.tolist()
        # Compiled code would copy a number that does not lie at a multiple of 16 bytes.
        return survives.float().unsqueeze(1).repeat(1, 4)[:, 0].unbind()
