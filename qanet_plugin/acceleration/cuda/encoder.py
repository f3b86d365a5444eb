"""A stack of sublayers on the Triton kernels."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Optional

import torch
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.acceleration import guards, originals
from qanet_plugin.acceleration.cuda import packing
from qanet_plugin.modules.basics import boolean_mask
from qanet_plugin.modules.encoders.stack import SublayerStack, position_signal
from qanet_plugin.modules.network import ReaderNetwork

_MOST_OFFSETS, _MOST_PROGRAMS = 2**31, 2**16  # Of an int32, and along a grid's second axis.
_in_this_pass: ContextVar[dict[Any, Any] | None] = ContextVar("in_this_pass", default=None)


def obstacle(stack: Any) -> str | None:
    """Why the kernels cannot run this stack."""
    if part := originals.changed_part(stack):
        return f"{part} is not the layer that they were written for"
    parameters = (p for layer in stack.sublayers for p in originals.parameters_of(layer))
    if not (packing.shape_of(stack) and all(map(guards.is_dense_float, parameters))):
        return f"they need float32 weights, and a width and heads that fit {packing.WIDEST} columns"
    return None


def put_kernels_on(model: nn.Module) -> None:
    for part in model.modules():
        if isinstance(part, SublayerStack):
            TritonEncoder(part).put_on()
        elif isinstance(part, ReaderNetwork):
            SharedPass(part).put_on()


class SharedPass(guards.Shortcut):
    """Within one call of a network, an encoder that runs again does not pack its weights again.

    Its gradients are then summed in one tensor, and not in a launch for each weight.
    """

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        token = _in_this_pass.set({})
        try:
            return self.plain(*arguments, **named)
        finally:
            _in_this_pass.reset(token)


def _once_a_pass(key: object, make: Callable[[], Any]) -> Any:
    if (made := _in_this_pass.get()) is None:
        return make()
    if key not in made:
        made[key] = make()
    return made[key]


class TritonEncoder(guards.Shortcut):
    """It runs under bfloat16 autocast, in training or without gradients."""

    def __call__(self, inputs: Tensor, mask: Optional[Tensor] = None) -> Tensor:
        stack, device = self.module, inputs.device.type
        if (
            not (
                torch.is_autocast_enabled(device)
                and torch.get_autocast_dtype(device) == torch.bfloat16
            )
            or (
                torch.is_grad_enabled() and not stack.training
            )  # It may be asked for any derivative.
            or guards.is_watched()
            or _once_a_pass(("obstacle", stack), lambda: obstacle(stack))
            or not _fits(stack, inputs)
        ):
            return self.plain(inputs, mask)
        with torch.autocast(device, enabled=False), torch.cuda.device_of(inputs):
            return encode(stack, inputs, boolean_mask(inputs, mask), torch.bfloat16)


def _fits(stack: Any, inputs: Tensor) -> bool:
    shape = _shape(stack)
    return (
        inputs.shape[2:] == (shape.width,)
        and inputs.device == stack.norm.weight.device
        and 0 < inputs.shape[:2].numel() * shape.padded * max(3, 2 * shape.parts) < _MOST_OFFSETS
        and len(inputs) * shape.heads < _MOST_PROGRAMS
    )


def _shape(stack: Any) -> packing.Shape:
    return _once_a_pass(("shape", stack), lambda: packing.shape_of(stack))


def encode(stack: Any, inputs: Tensor, mask: Tensor, dtype: torch.dtype) -> Tensor:
    """What the stack's `forward` gives, with products of this type."""
    from qanet_plugin.acceleration.cuda.blocks import Blocks, plan_of  # It needs Triton.

    shape, device, length, saves = (
        _shape(stack),
        inputs.device,
        inputs.size(1),
        torch.is_grad_enabled(),
    )

    def filled(x: Tensor) -> Tensor:
        return (
            functional.pad(x, (0, missing)) if (missing := shape.padded - shape.width) else x
        ).contiguous()

    weights = _once_a_pass(("weights", stack, saves), lambda: packing.packed(stack, shape))
    signal = _once_a_pass(
        ("signal", shape.width, shape.padded, length),
        lambda: filled(position_signal(length, shape.width, device).float()),
    )
    gates = type(stack).survivors(stack, device).float()
    seeds = torch.empty(2 * len(gates), dtype=torch.int32, device=device)
    if stack.training:
        seeds.random_()
    plan = plan_of(stack, shape, dtype, saves)
    x = Blocks.apply(
        filled(inputs), *weights, mask.to(torch.int8).contiguous(), signal, gates, seeds, plan
    )
    return stack.norm(x[..., : shape.width]) * mask.unsqueeze(2)
