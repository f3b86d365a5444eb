"""Says whether a shortcut past PyTorch's modules and operators would go unnoticed."""

import os
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_module

from qanet_plugin.modules.kernels import library


def can_run(*tensors: Any) -> bool:
    """Whether a kernel may take the place of PyTorch's operators on these tensors."""
    return (
        not is_recorded()
        and all(map(is_plain, tensors))
        and not torch.is_autocast_enabled("cpu")
        and not _is_intercepted()
        and os.environ.get("QANET_KERNELS") != "0"
        and library.load() is not None
    )


def is_recorded() -> bool:
    """Whether the operators are being recorded, to be run later on inputs of other sizes."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def is_plain(tensor: Any) -> bool:
    """Whether this is float32 in the CPU's memory, which is all that a kernel can read."""
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_neg())
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
    )


def _is_intercepted() -> bool:
    """`torch.func`, forward-mode derivatives and modes such as the FLOP counter see operators."""
    return (
        torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._len_torch_function_stack() > 0
    )


def has_hooks(module: nn.Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )


def is_stock(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether calling the module would run that class's `forward`, and nothing else."""
    return type(module) is kind and "forward" not in vars(module) and not has_hooks(module)


def structure(module: nn.Module) -> tuple[object, ...]:
    """All that decides what one module computes, other than its children and its weights' values.

    Pruning, parametrising, quantising or replacing a layer changes it, as does any new setting.
    """
    return (
        type(module),
        type(module).forward,
        {k: v for k, v in vars(module).items() if k[0] != "_" and k != "training"},
        {name: getattr(value, "shape", None) for name, value in module._parameters.items()},
    )
