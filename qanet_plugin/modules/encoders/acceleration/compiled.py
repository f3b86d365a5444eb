"""A sublayer in the form that `torch.compile` and CUDA graphs need."""

import logging
import shutil
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from qanet_plugin.modules.encoders.sublayers import Convolution, Sublayer
from qanet_plugin.modules.kernels import library

logger = logging.getLogger(__name__)

Residual = Callable[[Sublayer, Tensor, Tensor, Tensor | None], Tensor]


def gated(sublayer: Sublayer, x: Tensor, mask: Tensor, gate: Tensor | None) -> Tensor:
    """The sublayer's output. A `gate` of zero skips it, which a CUDA graph cannot otherwise do."""
    if torch.compiler.is_compiling() and type(sublayer) is Convolution:
        change = sublayer.dropout(_convolution_by_taps(sublayer, x, mask))
    else:
        change = sublayer.dropout(sublayer.branch(x, mask))
    return x + change if gate is None else torch.addcmul(x, change, gate)


def compiled_residual() -> Residual | None:
    """`gated` under `torch.compile`, for any length."""
    if not shutil.which(library.compiler()[0]):
        logger.warning("torch.compile needs a C++ compiler, and there is none. Not compiling.")
        return None
    # Every kind of sublayer, with and without dropout, counts as a new form of one function.
    torch._dynamo.config.recompile_limit = max(64, torch._dynamo.config.recompile_limit)
    return torch.compile(gated, dynamic=True)


def _convolution_by_taps(sublayer: Convolution, x: Tensor, mask: Tensor) -> Tensor:
    """A convolution would be compiled again for each length. This sum becomes one loop."""
    taps = sublayer.depthwise.weight.flatten(1).T  # (taps, channels)
    reach = len(taps) // 2
    padded = functional.pad(sublayer.norm(x) * mask.unsqueeze(2), (0, 0, reach, reach))
    terms = [padded[:, i : i + x.size(1)] * tap for i, tap in enumerate(taps.contiguous())]
    return sublayer.pointwise(sum(terms[1:], terms[0])).relu()
