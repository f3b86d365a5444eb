"""One direction of one LSTM layer, on the CPU kernel."""

import ctypes
from typing import Any

import torch
from torch import Tensor, nn

from qanet_plugin.acceleration import guards
from qanet_plugin.acceleration.cpu import library, operators

_WEIGHTS = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")


class _Recurrence(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("threads", "steps", "sequences", "width")),
        *((name, ctypes.c_void_p) for name in ("weight", "gates", "cells", "outputs")),
        *((name, ctypes.c_void_p) for name in ("output_grads", "gate_grads")),
    )


def _run(**tensors: Tensor) -> None:
    kernels = library.loaded()
    steps, sequences, width = tensors["cells"].shape
    pointers = {name: tensor.data_ptr() for name, tensor in tensors.items()}
    threads = min(torch.get_num_threads(), sequences)
    kernels.recurrence(ctypes.byref(_Recurrence(threads, steps, sequences, width, **pointers)))


class _Lstm(torch.autograd.Function):
    """(steps, sequences, inputs) -> (steps, sequences, width)"""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *weights: Tensor) -> Tensor:
        of_input, of_state, input_bias, state_bias = weights
        gates = operators.product(x.flatten(0, 1), of_input.T).add_(input_bias + state_bias)
        cells, outputs = (x.new_empty(*x.shape[:2], of_state.size(1)) for _ in range(2))
        _run(weight=of_state.contiguous(), gates=gates, cells=cells, outputs=outputs)
        ctx.save_for_backward(gates, cells, outputs, x, *weights)
        return outputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        gates, cells, outputs, x, *weights = ctx.saved_tensors
        if not operators.is_ordinary(grad):
            return tuple(operators.plain_gradients(_plain, [x, *weights], grad))
        of_input, of_state, gate_grads = weights[0], weights[1], torch.empty_like(gates)
        _run(
            weight=of_state.contiguous(),
            gates=gates,
            cells=cells,
            output_grads=grad.contiguous(),
            gate_grads=gate_grads,
        )
        x_grad = operators.product(gate_grads, of_input).view(x.shape)
        if not any(ctx.needs_input_grad[1:]):
            return x_grad, None, None, None, None
        bias_grad = gate_grads.sum(0)
        return (
            x_grad,
            operators.product(gate_grads.T, x.flatten(0, 1)),
            operators.product(gate_grads[x.size(1) :].T, outputs[:-1].flatten(0, 1)),
            bias_grad,
            bias_grad.clone(),
        )


def _plain(x: Tensor, *weights: Tensor) -> Tensor:
    start = x.new_zeros(1, x.size(1), weights[1].size(1))
    return torch.lstm(x, (start, start), weights, True, 1, 0.0, True, False, False)[0]


def _fits(layer: nn.Module, x: Tensor) -> bool:
    if not (
        operators.can_run(x)
        and x.numel()
        and type(layer) is nn.LSTM
        and not guards.has_hooks(layer)
    ):
        return False
    gates, width = 4 * layer.hidden_size, layer.hidden_size
    shapes = [(gates, x.size(2)), (gates, width), (gates,), (gates,)]
    actual = {name: operators.can_run(p) and p.shape for name, p in layer.named_parameters()}
    return (
        actual == dict(zip(_WEIGHTS, shapes, strict=True))
        and layer.batch_first is True
        and width % operators.LANES == 0
    )


class KernelLstm(guards.Shortcut):
    """For a layer of a `PaddedBiLstm`, which does not read the last state.

    It is for training: without gradients, PyTorch's own is as fast.
    """

    def __call__(self, x: Tensor, *state: Any) -> tuple[Tensor, Any]:
        if state or not torch.is_grad_enabled() or not _fits(self.module, x):
            return self.plain(x, *state)
        weights = [getattr(self.module, name) for name in _WEIGHTS]
        return _Lstm.apply(x.transpose(0, 1).contiguous(), *weights).transpose(0, 1), None
