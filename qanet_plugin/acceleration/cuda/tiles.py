"""What the Triton kernels share. A tile is ROWS tokens at their full, padded width D.

Columns beyond the true WIDTH hold zeros, and so do their weights.
"""

import triton
import triton.language as tl

# These change from call to call, or need not be aligned, and must not cause a compilation.
_VARYING = [
    "tokens",
    "length",
    "number",
    "limit",
    "rstd",
    "next_rstd",
    "totals",
    "mask",
    "adds_signal",
]
kernel = triton.jit(do_not_specialize=_VARYING)
DRAWS = tl.constexpr(2**24)  # Dropout keeps a number if its draw is at least `limit`.


@triton.jit
def survives(index, seed, limit):
    """Dropout's decision, as a hash of the place. Philox would cost more than attention itself."""
    x = index.to(tl.uint32) * 0x9E3779B1 + seed.to(tl.uint32)
    x = (x ^ (x >> 16)) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return (x >> 8).to(tl.int32) >= limit


@triton.jit
def dropout_scale(limit):
    return 1 / (1 - limit.to(tl.float32) / DRAWS)


@triton.jit
def tile(tokens, ROWS: tl.constexpr, D: tl.constexpr):
    """This program's tokens, (ROWS,); their offsets, (ROWS, D); and which exist, (ROWS, 1)."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    return rows, rows[:, None] * D + tl.arange(0, D)[None, :], (rows < tokens)[:, None]


@triton.jit
def vector(vectors, index, D: tl.constexpr):
    return tl.load(vectors + index * D + tl.arange(0, D))[None, :]


@triton.jit
def stored(value, pointers, inside):
    """Stores a product's factor, and reads it again.

    Otherwise the compiler has every warp compute all of it, and runs out of registers.
    """
    tl.store(pointers, value, inside)
    tl.debug_barrier()
    return tl.load(pointers, inside, 0)


@triton.jit
def linear(x, weights, biases, index, D: tl.constexpr):
    columns = tl.arange(0, D)
    transposed = tl.load(weights + index * D * D + columns[None, :] * D + columns[:, None])
    return tl.dot(x.to(transposed.dtype), transposed) + vector(biases, index, D)


@triton.jit
def linear_backward(gradient, weights, index, D: tl.constexpr):
    columns = tl.arange(0, D)
    matrix = tl.load(weights + index * D * D + columns[:, None] * D + columns[None, :])
    return tl.dot(gradient.to(matrix.dtype), matrix)


@triton.jit
def store_normalised(value, x, next_normed, next_rstd, rows, at, inside, WIDTH: tl.constexpr):
    """The residual sum, and its layer norm for the next sublayer, before the gain and the bias."""
    is_column = tl.arange(0, value.shape[1])[None, :] < WIDTH
    centred = tl.where(is_column, value - tl.sum(value, 1)[:, None] / WIDTH, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred, 1) / WIDTH + 1e-5)[:, None]
    tl.store(x + at, value, inside)
    tl.store(next_normed + at, centred * rstd, inside)
    tl.store(next_rstd + rows[:, None], rstd, inside)


@triton.jit
def load_normalised(normed, norm, at, inside, D: tl.constexpr):
    unit = tl.load(normed + at, inside, 0).to(tl.float32)
    return unit * vector(norm, 0, D) + vector(norm, 1, D)


@triton.jit
def norm_backward(
    gradient, dx, normed, rstd, norm, d_norm, rows, at, inside, WIDTH: tl.constexpr, D: tl.constexpr
):
    """Adds to `dx`, the gradient of the residual sum."""
    unit = tl.load(normed + at, inside, 0).to(tl.float32)
    store_column_sums(gradient * unit, d_norm, 0, 2, D)
    store_column_sums(gradient, d_norm, 1, 2, D)
    gradient *= vector(norm, 0, D)
    gradient -= (tl.sum(gradient, 1)[:, None] + unit * tl.sum(gradient * unit, 1)[:, None]) / WIDTH
    gradient *= tl.load(rstd + rows[:, None], inside, 0)
    tl.store(dx + at, tl.load(dx + at, inside, 0) + gradient, inside)


@triton.jit
def store_column_sums(value, sums, index, COUNT: tl.constexpr, D: tl.constexpr):
    """Each program has its own, so that no result depends on the programs' order."""
    tl.store(sums + (tl.program_id(0) * COUNT + index) * D + tl.arange(0, D), tl.sum(value, 0))


@triton.jit
def residual(branch, is_active, x, kept, gates, seeds, number, limit, at, inside):
    """`x + gate * dropout(branch)`. It notes in `kept` which outputs a gradient will pass."""
    if limit > 0:
        is_active = is_active & survives(at, tl.load(seeds + 2 * number), limit)
    tl.store(kept + at, is_active.to(tl.int8), inside)
    scale = tl.load(gates + number) * dropout_scale(limit)
    return tl.load(x + at, inside, 0) + tl.where(is_active, branch * scale, 0.0)


@triton.jit
def residual_backward(dx, kept, gates, number, limit, at, inside):
    scale = tl.load(gates + number) * dropout_scale(limit)
    return tl.where(tl.load(kept + at, inside, 0) != 0, tl.load(dx + at, inside, 0) * scale, 0.0)
