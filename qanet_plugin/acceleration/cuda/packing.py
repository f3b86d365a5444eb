"""Lays an encoder's weights side by side, as square matrices of a width that the kernels take."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from qanet_plugin.modules.encoders.sublayers import Convolution, FeedForward, SelfAttention

WIDEST = 128  # A program holds a whole matrix in shared memory.


class Shape(NamedTuple):
    """Triton's tiles have sides that are powers of two, so zeros fill up a width and a head."""

    width: int
    padded: int
    taps: int
    head_size: int
    padded_head: int
    causal: bool
    parts: int  # Of a feed-forward layer's hidden width, each as wide as `padded`.

    @property
    def heads(self) -> int:
        """With those that only fill up the width."""
        return self.padded // self.padded_head


class Weights(NamedTuple):
    """The convolutions' matrices come first, then attention's, then the feed-forward layers'."""

    matrices: Tensor  # (matrices, padded, padded)
    biases: Tensor  # (matrices, padded)
    norms: Tensor  # (sublayers, 2, padded)
    taps: Tensor  # (convolutions, taps, padded)


def shape_of(stack: Any) -> Shape | None:
    """None if the kernels cannot take these sizes."""
    convolutions, attentions, feed_forwards = by_kind(stack)
    sizes: list[set[Any]] = [
        {layer.depthwise.kernel_size[1] for layer in convolutions} or {1},
        {(*layer.head_shape, layer.causal) for layer in attentions} or {(1, 16, False)},
        {layer.expand.out_features for layer in feed_forwards},
    ]
    ends = list(stack.sublayers)[stack.block_size - 1 :: stack.block_size]
    if any(len(size) != 1 for size in sizes) or any(type(end) is not FeedForward for end in ends):
        return None
    taps, (heads, head_size, causal), hidden = (size.pop() for size in sizes)
    padded_head = _tile_side(head_size)
    padded = _tile_side(max(stack.hidden_size, heads * padded_head))
    shape = Shape(
        stack.hidden_size, padded, taps, head_size, padded_head, causal, -(-hidden // padded)
    )
    return shape if padded <= WIDEST else None


def by_kind(stack: Any) -> list[list[Any]]:
    kinds = (Convolution, SelfAttention, FeedForward)
    return [[layer for layer in stack.sublayers if type(layer) is kind] for kind in kinds]


def first_matrices(stack: Any, shape: Shape) -> dict[Any, int]:
    """Where each sublayer's matrices begin."""
    firsts, count = {}, 0
    for layers, each in zip(by_kind(stack), (1, 4, 2 * shape.parts), strict=True):
        for layer in layers:
            firsts[layer], count = count, count + each
    return firsts


def packed(stack: Any, shape: Shape) -> Weights:
    """In a few launches, through which the gradients go back."""
    convolutions, attentions, feed_forwards = by_kind(stack)
    side, taps = shape.padded, stack.norm.weight.new_zeros(0, shape.taps, shape.padded)
    kinds = []
    if convolutions:
        matrices, biases = _stacked(convolutions, "pointwise")
        kinds.append((_filled(matrices, side, side), _filled(biases, side)))
        depthwise = torch.stack([layer.depthwise.weight for layer in convolutions])
        taps = _filled(depthwise.flatten(2).mT, side).contiguous()
    if attentions:
        kinds.append(_attention(attentions, shape))
    kinds.append(_feed_forward(feed_forwards, shape))
    norms = [p for layer in stack.sublayers for p in (layer.norm.weight, layer.norm.bias)]
    return Weights(
        torch.cat([matrices.reshape(-1, side, side) for matrices, _ in kinds]),
        torch.cat([biases.reshape(-1, side) for _, biases in kinds]),
        _filled(torch.stack(norms), side).view(-1, 2, side),
        taps,
    )


def _attention(layers: list[Any], shape: Shape) -> tuple[Tensor, Tensor]:
    """For each: the queries', the keys' and the values' matrix, and the one that combines."""

    def by_head(x: Tensor) -> Tensor:
        """Spreads the last dimension over the padded heads."""
        heads = x.unflatten(-1, (-1, shape.head_size))
        return _filled(heads, shape.heads, shape.padded_head).flatten(-2)

    side = shape.padded
    project, project_bias = (x.unflatten(1, (3, -1)) for x in _stacked(layers, "project"))
    combine, combine_bias = (x.unsqueeze(1) for x in _stacked(layers, "combine"))
    matrices = [_filled(by_head(project.mT).mT, side), _filled(by_head(combine), side, side)]
    return torch.cat(matrices, 1), torch.cat(
        [by_head(project_bias), _filled(combine_bias, side)], 1
    )


def _feed_forward(layers: list[Any], shape: Shape) -> tuple[Tensor, Tensor]:
    """For each, and each part of it: the matrix that expands, and the one that contracts."""
    side, parts = shape.padded, shape.parts
    expand, expand_bias = _stacked(layers, "expand")
    contract, contract_bias = _stacked(layers, "contract")
    matrices = [
        _filled(expand, parts * side, side).unflatten(1, (parts, side)),
        _filled(contract, side, parts * side).unflatten(2, (parts, side)).transpose(1, 2),
    ]
    biases = [
        _filled(expand_bias, parts * side).unflatten(1, (parts, side)),
        _filled(contract_bias.unsqueeze(1), parts, side),  # Only the first part adds it.
    ]
    return torch.stack(matrices, 2), torch.stack(biases, 2)


def _stacked(layers: list[Any], name: str) -> tuple[Tensor, Tensor]:
    linears = [getattr(layer, name) for layer in layers]
    return torch.stack([x.weight for x in linears]), torch.stack([x.bias for x in linears])


def _filled(x: Tensor, *sizes: int) -> Tensor:
    """With zeros, until its last dimensions have these sizes."""
    missing = [n for at in range(1, len(sizes) + 1) for n in (0, sizes[-at] - x.size(-at))]
    return functional.pad(x, missing) if any(missing) else x


def _tile_side(size: int) -> int:
    return max(16, 1 << (size - 1).bit_length())
