"""Settings of the machine's libraries that make a training step faster."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt(3)'s parameters.


def keep_freed_memory() -> None:
    """glibc would hand each step's activations back, and the next would fault them in again."""
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_MMAP_THRESHOLD, 2**25)  # The most that it would grow to by itself.


@contextmanager
def tensor_float_32(device: torch.device) -> Iterator[None]:
    """A GPU multiplies float32 matrices with ten bits of each mantissa, as cuDNN does anyway."""
    matrices = torch.backends.cuda.matmul
    if device.type != "cuda" or matrices.fp32_precision != "none":  # A program's choice stands.
        yield
        return
    matrices.allow_tf32 = True
    try:
        yield
    finally:
        matrices.allow_tf32, matrices.fp32_precision = False, "none"
