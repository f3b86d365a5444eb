"""Triton kernels for a block's sublayers, each forward one beside its backward one.

A forward kernel leaves the input of each of its matrices in `inputs`, and a backward kernel the
gradient of that matrix's output in `d_outputs`. One batched product then gives all their gradients.
"""

import triton
import triton.language as tl

from qanet_plugin.acceleration.cuda.tiles import (
    kernel,
    linear,
    linear_backward,
    load_normalised,
    norm_backward,
    residual,
    residual_backward,
    store_column_sums,
    store_normalised,
    stored,
    tile,
    vector,
)


@kernel
def enter(
    source, signal, x, next_normed, next_rstd, tokens, length,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    rows, at, inside = tile(tokens, ROWS, D)
    value = tl.load(source + at, inside, 0).to(tl.float32) + _signal(signal, rows, length, D)
    store_normalised(value, x, next_normed, next_rstd, rows, at, inside, WIDTH)


@triton.jit
def _signal(signal, rows, length, D: tl.constexpr):
    return tl.load(signal + (rows % length * D)[:, None] + tl.arange(0, D)[None, :])


@triton.jit
def _is_in_sequence(rows, shift, tokens, length):
    place = rows % length + shift
    return (place >= 0) & (place < length) & (rows < tokens)


@kernel
def convolution(
    x, next_normed, next_rstd, kept, gates, seeds, number, limit,
    normed, norm, taps, weights, biases, inputs, mask, tokens, length,
    TAPS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    rows, at, inside = tile(tokens, ROWS, D)
    mixed = tl.zeros((ROWS, D), tl.float32)
    for tap in tl.static_range(TAPS):
        there = _is_in_sequence(rows, tap - TAPS // 2, tokens, length)
        there = (tl.load(mask + rows + (tap - TAPS // 2), there, 0) != 0)[:, None]
        words = load_normalised(normed, norm, at + (tap - TAPS // 2) * D, there, D)
        mixed += tl.where(there, words, 0.0) * vector(taps, tap, D)
    branch = linear(stored(mixed, inputs + at, inside), weights, biases, 0, D)
    is_active = ~(branch <= 0)  # NaN must not be hidden.
    value = residual(branch, is_active, x, kept, gates, seeds, number, limit, at, inside)
    store_normalised(value, x, next_normed, next_rstd, rows, at, inside, WIDTH)


@kernel
def depthwise_backward(
    dx, normed, rstd, norm, d_norm, taps, d_taps, d_mixed, mask, tokens, length,
    TAPS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    rows, at, inside = tile(tokens, ROWS, D)
    is_word = tl.load(mask + rows, rows < tokens, 0) != 0
    words = load_normalised(normed, norm, at, inside, D)
    gradient = tl.zeros((ROWS, D), tl.float32)
    for tap in tl.static_range(TAPS):
        there = (is_word & _is_in_sequence(rows, TAPS // 2 - tap, tokens, length))[:, None]
        d_neighbour = tl.load(d_mixed + at + (TAPS // 2 - tap) * D, there, 0).to(tl.float32)
        gradient += d_neighbour * vector(taps, tap, D)
        store_column_sums(d_neighbour * words, d_taps, tap, TAPS, D)
    norm_backward(gradient, dx, normed, rstd, norm, d_norm, rows, at, inside, WIDTH, D)


@kernel
def project(
    normed, norm, weights, biases, inputs, projected, tokens,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """The queries, the keys or the values, by the grid's second axis."""
    _, at, inside = tile(tokens, ROWS, D)
    part = tl.program_id(1)
    words = stored(
        load_normalised(normed, norm, at, inside, D), inputs + part * tokens * D + at, inside
    )
    tl.store(projected + part * tokens * D + at, linear(words, weights, biases, part, D), inside)


@kernel
def project_backward(
    dx, normed, rstd, norm, d_norm, weights, d_outputs, tokens,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    rows, at, inside = tile(tokens, ROWS, D)
    gradient = tl.zeros((ROWS, D), tl.float32)
    for part in tl.static_range(3):
        d_part = tl.load(d_outputs + part * tokens * D + at, inside, 0)
        gradient += linear_backward(d_part, weights, part, D)
    norm_backward(gradient, dx, normed, rstd, norm, d_norm, rows, at, inside, WIDTH, D)


@kernel
def combine(
    x, next_normed, next_rstd, kept, gates, seeds, number, limit, weights, biases, inputs, tokens,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    rows, at, inside = tile(tokens, ROWS, D)
    branch = linear(tl.load(inputs + at, inside, 0), weights, biases, 0, D)
    value = residual(branch, at >= 0, x, kept, gates, seeds, number, limit, at, inside)
    store_normalised(value, x, next_normed, next_rstd, rows, at, inside, WIDTH)


@kernel
def output_backward(
    dx, kept, gates, number, limit, weights, inputs, d_inputs, d_outputs, row_sums, tokens,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """Through the last matrix of a convolution or, with HEADS, of attention.

    There it also gives the sum over the keys that softmax's gradient needs, (HEADS, tokens).
    """
    rows, at, inside = tile(tokens, ROWS, D)
    gradient = residual_backward(dx, kept, gates, number, limit, at, inside)
    tl.store(d_outputs + at, gradient, inside)
    gradient = linear_backward(gradient, weights, 0, D).to(d_inputs.dtype.element_ty)
    tl.store(d_inputs + at, gradient, inside)
    if HEADS > 0:
        products = gradient.to(tl.float32) * tl.load(inputs + at, inside, 0).to(tl.float32)
        sums = tl.sum(tl.reshape(products, (ROWS, HEADS, D // HEADS)), 2)
        tl.store(row_sums + rows[:, None] + tl.arange(0, HEADS)[None, :] * tokens, sums, inside)


@kernel
def feed_forward(
    x, next_normed, next_rstd, kept, gates, seeds, number, limit,
    normed, norm, weights, biases, inputs, signal, adds_signal, tokens, length,
    PARTS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """The hidden layer comes in PARTS of width D, each with a matrix that expands and one that
    contracts. It also adds the position signal with which a next block begins."""
    rows, at, inside = tile(tokens, ROWS, D)
    words = stored(load_normalised(normed, norm, at, inside, D), inputs + at, inside)
    branch = tl.zeros((ROWS, D), tl.float32)
    for part in range(PARTS):
        hidden = linear(words, weights, biases, 2 * part, D)
        hidden = tl.where(hidden < 0, 0.0, hidden)
        tl.store(inputs + 2 * part * tokens * D + at, words, inside & (part > 0))
        tl.store(inputs + (2 * part + 1) * tokens * D + at, hidden, inside)
        branch += linear(hidden, weights, biases, 2 * part + 1, D)
    value = residual(branch, at >= 0, x, kept, gates, seeds, number, limit, at, inside)
    if adds_signal != 0:
        value += _signal(signal, rows, length, D)
    store_normalised(value, x, next_normed, next_rstd, rows, at, inside, WIDTH)


@kernel
def feed_forward_backward(
    dx, normed, rstd, norm, d_norm, kept, gates, number, limit, weights, inputs, d_outputs, tokens,
    PARTS: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    rows, at, inside = tile(tokens, ROWS, D)
    d_branch = residual_backward(dx, kept, gates, number, limit, at, inside)
    gradient = tl.zeros((ROWS, D), tl.float32)
    for part in range(PARTS):
        is_active = tl.load(inputs + (2 * part + 1) * tokens * D + at, inside, 0).to(tl.float32) > 0
        d_hidden = tl.where(is_active, linear_backward(d_branch, weights, 2 * part + 1, D), 0.0)
        tl.store(d_outputs + 2 * part * tokens * D + at, d_hidden, inside)
        tl.store(d_outputs + (2 * part + 1) * tokens * D + at, d_branch, inside)
        gradient += linear_backward(d_hidden, weights, 2 * part, D)
    norm_backward(gradient, dx, normed, rstd, norm, d_norm, rows, at, inside, WIDTH, D)
