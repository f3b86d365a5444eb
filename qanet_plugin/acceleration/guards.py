"""Says whether a shortcut past PyTorch's modules and operators would go unnoticed."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_module


class Shortcut:
    """Stands in for one module's `forward`. At each call it asks whether it still is its equal."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        raise NotImplementedError

    def put_on(self, method: str = "forward") -> None:
        """Unless someone else has been there first."""
        vars(self.module).setdefault(method, self)

    def plain(self, *arguments: Any, **named: Any) -> Any:
        return type(self.module).forward(self.module, *arguments, **named)


def is_patched(module: nn.Module, method: str = "forward") -> bool:
    """Whether someone else has given this one module another method."""
    return method in vars(module) and not isinstance(vars(module)[method], Shortcut)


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
    return type(module) is kind and not is_patched(module) and not has_hooks(module)


def is_dense_float(tensor: Any) -> bool:
    """Whether this is ordinary memory that holds float32, which is what a kernel can read."""
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.dtype == torch.float32
        and tensor.layout == torch.strided
        and not (tensor.is_nested or tensor.is_neg())
        and not torch._C._functorch.is_legacy_batchedtensor(tensor)
    )


def is_watched() -> bool:
    """Tracing, compiling, `torch.func` and modes such as the FLOP counter must see operators."""
    return (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or torch._C._len_torch_dispatch_stack() > 0
        or torch._C._len_torch_function_stack() > 0
    )
