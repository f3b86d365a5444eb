"""A whole stack of sublayers as one autograd function over the Triton kernels.

A block with two convolutions takes 6 launches forward and 8 backward.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from qanet_plugin.acceleration.cuda import attention, sublayers, tiles
from qanet_plugin.acceleration.cuda.packing import Shape, first_matrices
from qanet_plugin.modules.encoders.sublayers import Convolution, SelfAttention

ROWS = 32  # The tokens of one program.
# Without pipelining, a loop keeps one matrix at a time in shared memory.
_BY_TOKEN = {"ROWS": ROWS, "num_warps": 8, "num_stages": 1}
_BY_HEAD = {"ROWS": ROWS, "num_warps": 2, "num_stages": 2}


class Step(NamedTuple):
    """A sublayer as it is at this moment."""

    kind: type
    matrix: int  # The first of its matrices.
    nth: int  # Among the sublayers of its kind.
    limit: int  # Its dropout, as the kernels take it.
    attention_limit: int
    adds_signal: int


class Plan(NamedTuple):
    steps: list[Step]
    shape: Shape
    dtype: torch.dtype  # Of the products' factors.
    saves: bool  # What a backward pass needs.


def plan_of(stack: Any, shape: Shape, dtype: torch.dtype, saves: bool) -> Plan:
    def limit(dropout: Any) -> int:
        return int(dropout.active_rate() * tiles.DRAWS.value) if dropout else 0

    steps, firsts = list[Step](), first_matrices(stack, shape)
    for count, layer in enumerate(stack.sublayers, start=1):
        nth = sum(step.kind is type(layer) for step in steps)
        limits = limit(layer.dropout), limit(getattr(layer, "attention_dropout", None))
        adds_signal = count % stack.block_size == 0 and count < len(stack.sublayers)
        steps.append(Step(type(layer), firsts[layer], nth, *limits, int(adds_signal)))
    return Plan(steps, shape, dtype, saves)


class _Launcher:
    def __init__(self, shape: Shape, mask: Tensor) -> None:
        self._shape, (self._batch, self._length), self._tokens = shape, mask.shape, mask.numel()

    def by_token(self, kernel: Any, *arguments: Any, copies: int = 1, **settings: int) -> None:
        grid = (-(-self._tokens // ROWS), copies)
        kernel[grid](
            *arguments, WIDTH=self._shape.width, D=self._shape.padded, **_BY_TOKEN, **settings
        )

    def by_head(self, kernel: Any, *arguments: Any, copies: int = 1) -> None:
        shape = self._shape
        grid = (-(-self._length // ROWS), self._batch * shape.heads, copies)
        sizes = {"SIZE": shape.head_size, "HEADS": shape.heads, "D": shape.padded}
        kernel[grid](
            *arguments, self._tokens, self._length, CAUSAL=shape.causal, **sizes, **_BY_HEAD
        )


class Blocks(torch.autograd.Function):
    """The residual sum after the last sublayer, in float32. It has no second derivative.

    A sublayer that stochastic depth drops has a gate of zero. Each has two seeds, for dropout.
    """

    @staticmethod
    def forward(
        ctx: Any,
        source: Tensor,
        matrices: Tensor,
        biases: Tensor,
        norms: Tensor,
        taps: Tensor,
        mask: Tensor,
        signal: Tensor,
        gates: Tensor,
        seeds: Tensor,
        plan: Plan,
    ) -> Tensor:
        shape, steps, launch = plan.shape, plan.steps, _Launcher(plan.shape, mask)
        tokens, length = mask.numel(), mask.size(1)

        def room(count: int, reused: int, *sizes: int, dtype: torch.dtype = plan.dtype) -> Tensor:
            return source.new_empty((count if plan.saves else reused, *sizes), dtype=dtype)

        attentions = max(1, sum(step.kind is SelfAttention for step in steps))
        normed = room(len(steps) + 1, 2, tokens, shape.padded)
        rstd = room(len(steps) + 1, 2, tokens, dtype=torch.float32)
        kept = room(len(steps), 1, tokens, shape.padded, dtype=torch.int8)
        inputs = room(len(matrices), max(4, 2 * shape.parts), tokens, shape.padded)
        projected = room(attentions, 1, 3, tokens, shape.padded)
        totals = room(attentions, 1, shape.heads, tokens, dtype=torch.float32)
        matrices, x = matrices.to(plan.dtype), torch.empty_like(source, dtype=torch.float32)

        launch.by_token(sublayers.enter, source, signal, x, normed[0], rstd[0], tokens, length)
        for n, step in enumerate(steps):
            m, following = step.matrix, (n + 1) % len(normed)
            own_inputs = inputs[m * plan.saves :]
            norm = normed[n % len(normed)], norms[n]
            result = x, normed[following], rstd[following], kept[n % len(kept)]
            chance = gates, seeds, n, step.limit
            if step.kind is Convolution:
                launch.by_token(
                    sublayers.convolution, *result, *chance, *norm, taps[step.nth],
                    matrices[m], biases[m], own_inputs, mask, tokens, length, TAPS=shape.taps,
                )  # fmt: skip
            elif step.kind is SelfAttention:
                own, heads = step.nth * plan.saves, own_inputs[3]
                launch.by_token(
                    sublayers.project, *norm, matrices[m], biases[m], own_inputs, projected[own],
                    tokens, copies=3,
                )  # fmt: skip
                launch.by_head(
                    attention.attend, projected[own], heads, totals[own], mask,
                    seeds, n, step.attention_limit,
                )  # fmt: skip
                launch.by_token(
                    sublayers.combine,
                    *result,
                    *chance,
                    matrices[m + 3],
                    biases[m + 3],
                    heads,
                    tokens,
                )
            else:
                launch.by_token(
                    sublayers.feed_forward, *result, *chance, *norm, matrices[m], biases[m],
                    own_inputs, signal, step.adds_signal, tokens, length, PARTS=shape.parts,
                )  # fmt: skip
        ctx.plan = plan
        ctx.save_for_backward(
            matrices, norms, taps, mask, gates, seeds, normed, rstd, kept, inputs, projected, totals
        )
        return x

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        matrices, norms, taps, mask, gates, seeds, *saved = ctx.saved_tensors
        normed, rstd, kept, inputs, projected, totals = saved
        shape, launch = ctx.plan.shape, _Launcher(ctx.plan.shape, mask)
        tokens, length = mask.numel(), mask.size(1)
        dx = gradient.clone(memory_format=torch.contiguous_format)
        d_norms, d_taps = (
            dx.new_empty(len(t), -(-tokens // ROWS), *t.shape[1:]) for t in (norms, taps)
        )
        d_outputs, d_inputs, row_sums = map(torch.empty_like, (inputs, inputs[0], totals[0]))

        for n, step in reversed(list(enumerate(ctx.plan.steps))):
            m, norm = step.matrix, (dx, normed[n], rstd[n], norms[n], d_norms[n])
            chance = kept[n], gates, n, step.limit
            if step.kind not in (Convolution, SelfAttention):
                launch.by_token(
                    sublayers.feed_forward_backward, *norm, *chance, matrices[m], inputs[m],
                    d_outputs[m], tokens, PARTS=shape.parts,
                )  # fmt: skip
                continue
            last, heads = (m, 0) if step.kind is Convolution else (m + 3, shape.heads)
            launch.by_token(
                sublayers.output_backward, dx, *chance, matrices[last], inputs[last], d_inputs,
                d_outputs[last], row_sums, tokens, HEADS=heads,
            )  # fmt: skip
            if step.kind is Convolution:
                launch.by_token(
                    sublayers.depthwise_backward, *norm, taps[step.nth], d_taps[step.nth], d_inputs,
                    mask, tokens, length, TAPS=shape.taps,
                )  # fmt: skip
            else:
                launch.by_head(
                    attention.attend_backward, projected[step.nth], d_outputs[m], d_inputs,
                    totals[step.nth], row_sums, mask, seeds, n, step.attention_limit, copies=2,
                )  # fmt: skip
                launch.by_token(
                    sublayers.project_backward, *norm, matrices[m], d_outputs[m], tokens
                )
        d_matrices, d_biases = (
            _products(d_outputs.mT, inputs),
            d_outputs.sum(1, dtype=torch.float32),
        )
        return dx, d_matrices, d_biases, d_norms.sum(1), d_taps.sum(1), *[None] * 5


def _products(left: Tensor, right: Tensor) -> Tensor:
    """In float32, which only a GPU gives for factors of half precision."""
    if left.is_cuda and left.dtype != torch.float32:
        return torch.bmm(left, right, out_dtype=torch.float32)
    return torch.bmm(left.float(), right.float())
