"""A stack of sublayers on the CPU kernels, under `torch.compile`, or as a GPU runs it best."""

from collections.abc import Iterable
from typing import Any, Optional

import torch
from more_itertools import chunked
from overrides import overrides
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.modules.basics import boolean_mask
from qanet_plugin.modules.encoders.acceleration.compiled import Residual, compiled_residual, gated
from qanet_plugin.modules.encoders.acceleration.packed import PackedSublayer
from qanet_plugin.modules.encoders.stack import SublayerStack, position_signal
from qanet_plugin.modules.encoders.sublayers import SelfAttention, Sublayer
from qanet_plugin.modules.kernels import guards, operators

_STORED_POSITIONS = 512


class AcceleratedStack(SublayerStack):
    """Gives what `SublayerStack` gives."""

    _signal: Tensor

    def __init__(
        self, sublayers: list[Sublayer], hidden_size: int, block_size: int, last_survival: float
    ) -> None:
        super().__init__(sublayers, hidden_size, block_size, last_survival)
        signal = position_signal(_STORED_POSITIONS, hidden_size, self.norm.weight.device)
        self.register_buffer("_signal", signal, persistent=False)
        self._packed = [PackedSublayer(sublayer) for sublayer in sublayers]
        self.compiled: Residual | None = None
        self.draws_on_device = False  # Stochastic depth as gates, for a CUDA graph to record.

    def compile_sublayers(self) -> None:
        self.compiled = compiled_residual()

    @overrides
    def forward(self, inputs: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        mask = boolean_mask(inputs, mask)
        if torch.jit.is_tracing():
            return super().forward(inputs, mask)
        if self._fits_kernels(inputs, mask):
            return self._on_kernels(inputs, mask)
        with operators.same_precision():
            return self._padded(inputs, mask)

    def _fits_kernels(self, inputs: Tensor, mask: Tensor) -> bool:
        return (
            guards.can_run(inputs)
            and not (self.draws_on_device or self.compiled)
            and inputs.shape[2:] == (self.hidden_size,)
            and guards.is_stock(self.norm, nn.LayerNorm)
            and [packed.sublayer for packed in self._packed] == list(self.sublayers)
            and all(packed.fits(self.hidden_size) for packed in self._packed)
            # Packing would close a gap in the mask, and bring words together that are apart.
            and not (mask[:, 1:] > mask[:, :-1]).any()
        )

    def _on_kernels(self, inputs: Tensor, mask: Tensor) -> Tensor:
        places = mask.flatten().nonzero().squeeze(1)
        bounds = functional.pad(mask.sum(1).cumsum(0), (1, 0))
        flat = inputs.flatten(0, 1)
        x, signal = flat.index_select(0, places), self._signal_for(inputs)
        survivors = self.survivors().tolist()
        if torch.is_grad_enabled() or not all(survivors):
            signal = signal.index_select(0, places % inputs.size(1))
            for index, survives in enumerate(survivors):
                if index % self.block_size == 0:
                    x.add_(signal)  # No kernel keeps its output, and nothing else sees it.
                if survives:
                    x = self._packed[index](x, bounds)
        else:
            for block in chunked(self._packed, self.block_size):
                operators.block_in_place(x, bounds, [packed.step() for packed in block], signal)
        return torch.zeros_like(flat).index_copy_(0, places, self.norm(x)).view_as(inputs)

    def _padded(self, inputs: Tensor, mask: Tensor) -> Tensor:
        x, signal = inputs, self._signal_for(inputs)
        bias = self._shared_bias(inputs, mask) if inputs.is_cuda else None
        sublayers: Iterable[Any] = self.sublayers
        for index, (sublayer, survives) in enumerate(zip(sublayers, self._gates(x), strict=True)):
            if index % self.block_size == 0:
                x = x + signal
            gate = survives if isinstance(survives, Tensor) else None
            given = bias if bias is not None and guards.is_stock(sublayer, SelfAttention) else mask
            if survives is False:
                continue
            if self.compiled and not guards.has_hooks(sublayer):
                x = self.compiled(sublayer, x, given, gate)
            else:
                x = sublayer(x, given) if gate is None else gated(sublayer, x, given, gate)
        return self.norm(x) * mask.unsqueeze(2)

    def _gates(self, x: Tensor) -> Iterable[bool | Tensor]:
        if not self.training or (self.draws_on_device and self.last_survival == 1):
            return [True] * len(self.sublayers)
        if not self.draws_on_device:
            return self.survivors().tolist()  # Drawn on the CPU, so a GPU is never waited for.
        # Compiled code would copy a number that does not lie at a multiple of 16 bytes.
        return self.survivors(x.device).float().unsqueeze(1).repeat(1, 4)[:, 0].unbind()

    def _signal_for(self, inputs: Tensor) -> Tensor:
        length, device = inputs.size(1), inputs.device
        if guards.is_recorded() or length > _STORED_POSITIONS:
            signal = position_signal(length, self.hidden_size, device)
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
