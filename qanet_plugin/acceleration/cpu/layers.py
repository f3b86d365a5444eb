"""Faster ways through the layers around the encoders, on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from qanet_plugin.acceleration import guards, originals
from qanet_plugin.acceleration.cpu import operators

_MAXIMUM = 2  # A mode of `torch.embedding_bag`.


class KernelLinear(guards.Shortcut):
    def __call__(self, input: Tensor) -> Tensor:
        weight, bias = self.module.weight, self.module.bias
        if (
            not operators.can_run(input, weight, weight if bias is None else bias)
            or input.dim() < 2
        ):
            return self.plain(input)
        product = operators.matmul(input.flatten(0, -2), weight.T)
        if bias is not None:
            product += bias
        return product.unflatten(0, input.shape[:-1])


class SlicedDropout(guards.Shortcut):
    """Cuts four decisions from each random number, since drawing one is what is slow."""

    def __call__(self, x: Tensor) -> Tensor:
        rate = self.module.active_rate()
        if (
            not (rate and x.is_cpu and originals.runs_original(self.module, "Dropout.forward"))
            or guards.is_watched()
        ):
            return self.plain(x)
        draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        keep = draws.view(torch.int16)[: x.numel()].view(x.shape) >= int(rate * 2**16) - 2**15
        return x * keep.to(x.dtype).div_(1 - rate)


class UnpaddedMaxima(guards.Shortcut):
    """A `CharCnn`'s `maxima` without the padding, which is half of the work."""

    def __call__(self, characters: Tensor) -> Tensor:
        cnn = self.module
        if not (
            characters.is_cpu
            and originals.runs_original(cnn, "CharCnn.maxima")
            and guards.is_stock(cnn.convolution, nn.Linear)
            and not guards.has_hooks(cnn.embedding)
            and not guards.is_watched()
        ):
            return type(cnn).maxima(cnn, characters)
        size, present = cnn.kernel_size, characters > 0
        windows = functional.pad(characters, (size // 2, (size - 1) // 2)).unfold(1, size, 1)[
            present
        ]
        rows = torch.arange(cnn.embedding.weight.size(0))
        table = functional.pad(cnn.embedding(rows)[1:], (0, 0, 1, 0))  # Padding is zero.
        embedded = table.index_select(0, windows.flatten()).view(-1, cnn.convolution.in_features)
        return _maxima(cnn.convolution(embedded), present.sum(1)).relu()


def _maxima(features: Tensor, lengths: Tensor) -> Tensor:
    """The maximum over each run of rows, and zero for an empty run."""
    rows, firsts = torch.arange(len(features)), lengths.cumsum(0) - lengths
    values, _, _, best = torch.embedding_bag(features.detach(), rows, firsts, mode=_MAXIMUM)
    if not (features.requires_grad and len(features)):
        return values
    # The bag's own backward pass has no second derivative.
    filled = (lengths > 0).unsqueeze(1)
    return features.gather(0, best * filled) * filled
