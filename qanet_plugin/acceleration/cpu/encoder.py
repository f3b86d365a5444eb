"""A stack of sublayers on the CPU kernels."""

from functools import lru_cache
from typing import Optional

import torch
from more_itertools import chunked
from torch import Tensor
from torch.nn import functional

from qanet_plugin.acceleration import guards, originals
from qanet_plugin.acceleration.cpu import operators
from qanet_plugin.acceleration.cpu.packed import PackedSublayer
from qanet_plugin.modules.basics import boolean_mask
from qanet_plugin.modules.encoders.stack import SublayerStack, position_signal


def obstacle(stack: SublayerStack) -> str | None:
    """Why the kernels cannot run this stack."""
    if part := originals.changed_part(stack):
        return f"{part} is not the layer that they were written for"
    if not all(PackedSublayer(sublayer).fits() for sublayer in stack.sublayers):
        return f"they need float32 weights, and widths that {operators.LANES} divides"
    return None


class PackedEncoder(guards.Shortcut):
    """The sequences lie end to end, without padding."""

    def __call__(self, inputs: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        stack, mask = self.module, boolean_mask(inputs, mask)
        if (
            not operators.can_run(inputs)
            or inputs.shape[2:] != (stack.hidden_size,)
            or obstacle(stack)
            # Packing would close a gap in the mask, and bring words together that are apart.
            or (mask[:, 1:] > mask[:, :-1]).any()
        ):
            with operators.same_precision():
                return self.plain(inputs, mask)

        places = mask.flatten().nonzero().squeeze(1)
        bounds = functional.pad(mask.sum(1).cumsum(0), (1, 0))
        flat, packed = inputs.flatten(0, 1), [*map(PackedSublayer, stack.sublayers)]
        x, signal = flat.index_select(0, places), _signal(inputs.size(1), stack.hidden_size)
        survivors = stack.survivors().tolist()
        if torch.is_grad_enabled() or not all(survivors):
            signal = signal.index_select(0, places % inputs.size(1))
            for index, survives in enumerate(survivors):
                if index % stack.block_size == 0:
                    x.add_(signal)  # No kernel keeps its output, and nothing else sees it.
                if survives:
                    x = packed[index](x, bounds)
        else:
            for block in chunked(packed, stack.block_size):
                operators.block_in_place(x, bounds, [sublayer.step() for sublayer in block], signal)
        return torch.zeros_like(flat).index_copy_(0, places, stack.norm(x)).view_as(inputs)


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _signal(length: int, width: int) -> Tensor:
    return position_signal(length, width, torch.device("cpu")).float()
