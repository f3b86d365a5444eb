"""Mends Triton's interpreter, so that it computes in bfloat16 as a GPU does."""

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

Builder, Handle = interpreter.InterpreterBuilder, interpreter.TensorHandle
_cast, _dot = Builder.cast_impl, Builder.create_dot


def _floats(handle):
    """It holds a bfloat16 number as a uint16."""
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return Handle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def _rounding_cast(self, source, kind):
    if kind.scalar != tl.bfloat16:
        return _cast(self, _floats(source), kind)
    rounded = torch.tensor(_floats(source).data.astype(np.float32)).bfloat16()
    return Handle(rounded.view(torch.uint16).numpy(), tl.bfloat16)


Builder.cast_impl = _rounding_cast
Builder.create_dot = lambda self, a, b, *rest: _dot(self, _floats(a), _floats(b), *rest)


def unchanged(value):
    return value
