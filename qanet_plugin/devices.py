"""Chooses a GPU, and tries it before any time is spent on downloads and data."""

import torch

from qanet_plugin.errors import InputError


def first_device() -> int:
    """As AllenNLP's trainer chooses: the first GPU, or -1 for the CPU."""
    return 0 if torch.cuda.device_count() else -1


def check_device(index: int) -> None:
    """`device_count` also counts a GPU that is too old for this torch, or whose driver is."""
    if index < 0:
        return
    try:
        torch.ones(2, device=f"cuda:{index}").square().sum().item()
    except (AssertionError, RuntimeError) as error:  # A CPU build of torch asserts.
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(
            f"GPU {index} cannot be used by torch {torch.__version__}: {cause}. Install a build of "
            "torch for your GPU and driver (CUDA 13 needs driver 580 or later; an older driver or "
            "GPU needs a CUDA 12 build), or set cuda_device to -1 for the CPU."
        ) from None
