"""The kernels as differentiable PyTorch operators. Ask `can_run` before calling one."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from qanet_plugin.acceleration import guards
from qanet_plugin.acceleration.cpu import library

# The widest vector of any CPU. Sublayer widths must be multiples of it.
LANES = 16
_IN_BFLOAT16 = ContextVar("in_bfloat16", default=False)


def can_run(*tensors: Any) -> bool:
    """Whether a kernel may take the place of PyTorch's operators on these tensors."""
    return (
        not guards.is_watched()
        and all(guards.is_dense_float(tensor) and tensor.is_cpu for tensor in tensors)
        and not torch.is_autocast_enabled("cpu")
        and library.load() is not None
    )


def has_bfloat16() -> bool:
    return bool((kernels := library.load()) and kernels.has_bfloat16())


@contextmanager
def bfloat16_products() -> Iterator[None]:
    """The kernels round each product's factors, here and in the backward pass. Tensors stay."""
    token = _IN_BFLOAT16.set(True)
    try:
        yield
    finally:
        _IN_BFLOAT16.reset(token)


def same_precision() -> AbstractContextManager[object]:
    """For PyTorch's operators where they take a kernel's place."""
    return torch.autocast("cpu", torch.bfloat16) if _IN_BFLOAT16.get() else nullcontext()


class Kind(IntEnum):
    CONVOLUTION = 0
    SELF_ATTENTION = 1
    FEED_FORWARD = 2
    CAUSAL_ATTENTION = 3


class Layout(NamedTuple):
    """Which sublayer to run. kernels.cpp says what `size` means and what is saved for each kind."""

    kind: Kind
    size: int
    saved_width: int


class Step(NamedTuple):
    """A sublayer as it is at this moment."""

    layout: Layout
    parameters: list[Tensor]
    dropout: float
    attention_dropout: float


# A sublayer's `f(layernorm(x))` in PyTorch's operators, (tokens, width), from x, the bounds, the
# parameters, and what dropout has multiplied attention's weights by.
Branch = Callable[[Tensor, Tensor, list[Tensor], Tensor | None], Tensor]


class _Call(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("kind", "threads", "sequences", "width", "size")),
        *((name, ctypes.c_int64) for name in ("saved_width", "parameter_count", "bfloat16")),
        *((name, ctypes.c_int64) for name in ("seed", "attention_seed", "longest")),
        *((name, ctypes.c_double) for name in ("dropout", "attention_dropout")),
        *((name, ctypes.c_void_p) for name in ("bounds", "parameters", "input", "output", "saved")),
        *((name, ctypes.c_void_p) for name in ("output_grad", "input_grad", "parameter_grads")),
    )


def _call(settings: dict[str, Any], parameters: list[Tensor], **tensors: Tensor | None) -> _Call:
    dense = [parameter.contiguous() for parameter in parameters]
    addresses = (ctypes.c_void_p * len(dense))(*(parameter.data_ptr() for parameter in dense))
    pointers = {name: tensor.data_ptr() for name, tensor in tensors.items() if tensor is not None}
    call = _Call(**settings, **pointers, parameters=ctypes.addressof(addresses))
    call.kept_alive = dense, addresses, tensors
    return call


def _forward(calls: list[_Call], signal: Tensor | None = None) -> None:
    library.loaded().forward(
        (_Call * len(calls))(*calls),
        ctypes.c_int64(len(calls)),
        ctypes.c_void_p(None if signal is None else signal.data_ptr()),
    )


class _Sublayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        settings: dict[str, Any],
        plain: Branch,
        bounds: Tensor,
        x: Tensor,
        *parameters: Tensor,
    ) -> Tensor:
        output, saved = torch.empty_like(x), x.new_empty(len(x), settings["saved_width"])
        tensors = {"bounds": bounds, "input": x, "output": output, "saved": saved}
        _forward([_call(settings, list(parameters), **tensors)])
        ctx.settings, ctx.plain = settings, plain
        ctx.save_for_backward(bounds, x, saved, *parameters)
        return output

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        bounds, x, saved, *parameters = ctx.saved_tensors
        if not is_ordinary(output_grad):
            return None, None, None, *_plain_sublayer_gradients(ctx, output_grad)
        sizes = [parameter.numel() for parameter in parameters]
        input_grad, by_thread = (
            torch.empty_like(x),
            x.new_zeros(ctx.settings["threads"], sum(sizes)),
        )
        call = _call(
            {**ctx.settings, "parameter_count": sum(sizes)},
            parameters,
            bounds=bounds,
            input=x,
            saved=saved,
            output_grad=output_grad.contiguous(),
            input_grad=input_grad,
            parameter_grads=by_thread,
        )
        library.loaded().backward(ctypes.byref(call))
        grads = by_thread.sum(0).split(sizes)
        return None, None, None, input_grad, *map(Tensor.view_as, grads, parameters)


def is_ordinary(grad: Tensor) -> bool:
    """Whether a kernel can do this backward pass. Its result has no derivative of its own."""
    return not torch.is_grad_enabled() and can_run(grad)


def plain_gradients(
    function: Callable[..., Tensor], tensors: list[Tensor], output_grad: Tensor
) -> list[Tensor | None]:
    """A backward pass in PyTorch's operators, which runs the function again."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # Views, or a weight that an earlier pass also used would get that pass's gradient twice.
        inputs = [tensor.view_as(tensor) for tensor in tensors]
        output = function(*inputs)
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    grads = iter(torch.autograd.grad(output, wanted, output_grad, create_graph=create_graph))
    return [next(grads) if tensor.requires_grad else None for tensor in inputs]


def _dropout_scales(kernel: Any, shape: tuple[int, ...], rate: float, seed: int) -> Tensor:
    count = math.prod(shape)
    scales = torch.empty(count + LANES, dtype=torch.float32, device="cpu")
    sizes = map(ctypes.c_int64, (math.prod(shape[:-2]), *shape[-2:]))
    kernel(ctypes.c_void_p(scales.data_ptr()), *sizes, ctypes.c_double(rate), ctypes.c_int64(seed))
    return scales[:count].view(shape)


def _plain_sublayer_gradients(ctx: Any, output_grad: Tensor) -> list[Tensor | None]:
    """Those of x and the parameters, from PyTorch's operators with the kernel's dropout masks."""
    (bounds, x, _, *parameters), settings = ctx.saved_tensors, ctx.settings
    kernels, of_weights = library.loaded(), None
    scales = _dropout_scales(kernels.output_scales, x.shape, settings["dropout"], settings["seed"])
    if rate := settings["attention_dropout"]:
        shape = (settings["sequences"], settings["size"], settings["longest"], settings["longest"])
        seed = settings["attention_seed"]
        of_weights = _dropout_scales(kernels.weight_scales, shape, rate, seed).mT

    def residual(x: Tensor, *parameters: Tensor) -> Tensor:
        return x + scales * ctx.plain(x, bounds, list(parameters), of_weights)

    return plain_gradients(residual, [x, *parameters], output_grad)


def _settings(x: Tensor, bounds: Tensor, step: Step) -> dict[str, Any]:
    sequences = len(bounds) - 1
    settings = {
        **step.layout._asdict(),
        "threads": max(1, min(torch.get_num_threads(), sequences)),
        "sequences": sequences,
        "width": x.size(1),
        "dropout": step.dropout,
        "seed": int(torch.randint(2**32, ())) if step.dropout else 0,
        "attention_dropout": step.attention_dropout,
        "bfloat16": _IN_BFLOAT16.get(),
    }
    if step.attention_dropout:
        settings["attention_seed"] = int(torch.randint(2**32, ()))
        settings["longest"] = int(bounds.diff().max())
    return settings


def sublayer(x: Tensor, bounds: Tensor, step: Step, plain: Branch) -> Tensor:
    """`x + dropout(f(layernorm(x)))` on (tokens, width). Sequence i starts at `bounds[i]`."""
    settings = _settings(x, bounds, step)
    return _Sublayer.apply(settings, plain, bounds, x.contiguous(), *step.parameters)


def block_in_place(x: Tensor, bounds: Tensor, steps: list[Step], signal: Tensor) -> None:
    """Adds a (positions, width) signal to each sequence of a dense x, and runs the sublayers.

    It has no derivative. A sequence goes through them all before it leaves the cache.
    """
    tensors = {"bounds": bounds, "input": x, "output": x}
    calls = [_call(_settings(x, bounds, step), step.parameters, **tensors) for step in steps]
    _forward(calls, signal.contiguous())


def product(left: Tensor, right: Tensor, bfloat16: bool = False) -> Tensor:
    """`matmul` without a derivative."""
    kernels = library.loaded()
    # Ours is the faster only with AVX-512, which PyTorch's library leaves unused on AMD's CPUs.
    if kernels.lanes() < LANES:
        return left @ right
    if left.size(1) != right.size(0):
        raise RuntimeError(f"cannot multiply shapes {tuple(left.shape)} and {tuple(right.shape)}")
    output = left.new_empty(left.size(0), right.size(1))
    views = [
        (ctypes.c_int64 * 5)(matrix.data_ptr(), *matrix.shape, *matrix.stride())
        for matrix in (output, left, right)
    ]
    kernels.matmul(*views, ctypes.c_int64(torch.get_num_threads()), ctypes.c_int64(bfloat16))
    return output


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.bfloat16 = _IN_BFLOAT16.get()
        return product(left, right, ctx.bfloat16)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        multiply: Any = partial(product, bfloat16=ctx.bfloat16) if is_ordinary(grad) else torch.mm
        return (
            multiply(grad, right.T) if ctx.needs_input_grad[0] else None,
            multiply(grad.T, left).T if ctx.needs_input_grad[1] else None,
        )


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """The product of two matrices."""
    return _Matmul.apply(left, right)
