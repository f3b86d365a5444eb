"""Flash attention for small heads, with dropout. A program takes ROWS tokens of one head.

A head has SIZE columns, padded with zeros to D / HEADS. Scores are kept in powers of two.
"""

import triton
import triton.language as tl

from qanet_plugin.acceleration.cuda.tiles import dropout_scale, kernel, survives

_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _head(places, length, HEADS: tl.constexpr, D: tl.constexpr):
    """The offsets of these places in this program's sequence and head, and which of them exist."""
    sequence, head = tl.program_id(1) // HEADS, tl.program_id(1) % HEADS
    columns = head * (D // HEADS) + tl.arange(0, D // HEADS)
    return (sequence * length + places)[:, None] * D + columns[None, :], (places < length)[:, None]


@triton.jit
def _of_queries(values, places, tokens, length, HEADS: tl.constexpr):
    """Where a (HEADS, tokens) tensor has these places of this program's sequence and head."""
    return values + tl.program_id(1) % HEADS * tokens + tl.program_id(1) // HEADS * length + places


@triton.jit
def _scores(
    products, queries, keys, mask, length,
    CAUSAL: tl.constexpr, SIZE: tl.constexpr, HEADS: tl.constexpr,
):  # fmt: skip
    """`queries` and `keys` are a column and a row of places, in either order."""
    if CAUSAL:
        is_seen = keys <= queries
    else:
        is_seen = tl.load(mask + tl.program_id(1) // HEADS * length + keys, keys < length, 0) != 0
    return tl.where(is_seen, products * (_LOG2_E * SIZE**-0.5), -1e9)


@triton.jit
def _dropped(weights, queries, keys, length, seed, limit):
    """Not yet scaled up."""
    if limit > 0:
        index = (tl.program_id(1) * length + queries) * length + keys
        weights = tl.where(survives(index, seed, limit), weights, 0.0)
    return weights


@kernel
def attend(
    projected, heads, totals, mask, seeds, number, limit, tokens, length,
    CAUSAL: tl.constexpr, SIZE: tl.constexpr, HEADS: tl.constexpr,
    ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """`totals` receives the logarithm of each softmax's denominator."""
    seed, queries = tl.load(seeds + 2 * number + 1), tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    at, inside = _head(queries, length, HEADS, D)
    query = tl.load(projected + at, inside, 0)
    highest, total = tl.full((ROWS,), -1e30, tl.float32), tl.zeros((ROWS,), tl.float32)
    result = tl.zeros((ROWS, D // HEADS), tl.float32)
    for first in range(0, length, ROWS):
        keys = first + tl.arange(0, ROWS)
        key_at, key_inside = _head(keys, length, HEADS, D)
        key = tl.load(projected + tokens * D + key_at, key_inside, 0)
        value = tl.load(projected + 2 * tokens * D + key_at, key_inside, 0)
        products = tl.dot(query, tl.trans(key))
        scores = _scores(
            products, queries[:, None], keys[None, :], mask, length, CAUSAL, SIZE, HEADS
        )
        higher = tl.maximum(highest, tl.max(scores, 1))
        weights, rescale = tl.exp2(scores - higher[:, None]), tl.exp2(highest - higher)
        highest, total = higher, total * rescale + tl.sum(weights, 1)
        weights = _dropped(weights, queries[:, None], keys[None, :], length, seed, limit)
        result = result * rescale[:, None] + tl.dot(weights.to(value.dtype), value)
    tl.store(heads + at, result * (dropout_scale(limit) / total)[:, None], inside)
    own_totals = _of_queries(totals, queries, tokens, length, HEADS)
    tl.store(own_totals, highest + tl.log2(total), queries < length)


@kernel
def attend_backward(
    projected, d_projected, d_heads, totals, row_sums, mask, seeds, number, limit, tokens, length,
    CAUSAL: tl.constexpr, SIZE: tl.constexpr, HEADS: tl.constexpr,
    ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    """By the grid's third axis, the keys' and the values' gradients, or the queries'. Each has one
    writer, so there are no atomic additions, and a run repeats to the bit."""
    seed, places = tl.load(seeds + 2 * number + 1), tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    if tl.program_id(2) == 0:
        _keys_backward(
            projected, d_projected, d_heads, totals, row_sums, mask, seed, limit, tokens, length,
            places, CAUSAL, SIZE, HEADS, ROWS, D,
        )  # fmt: skip
    else:
        _queries_backward(
            projected, d_projected, d_heads, totals, row_sums, mask, seed, limit, tokens, length,
            places, CAUSAL, SIZE, HEADS, ROWS, D,
        )  # fmt: skip


@triton.jit
def _keys_backward(
    projected, d_projected, d_heads, totals, row_sums, mask, seed, limit, tokens, length, keys,
    CAUSAL: tl.constexpr, SIZE: tl.constexpr, HEADS: tl.constexpr,
    ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    at, inside = _head(keys, length, HEADS, D)
    key = tl.load(projected + tokens * D + at, inside, 0)
    value = tl.load(projected + 2 * tokens * D + at, inside, 0)
    d_key = tl.zeros((ROWS, D // HEADS), tl.float32)
    d_value = tl.zeros((ROWS, D // HEADS), tl.float32)
    for first in range(0, length, ROWS):  # All that follows is (keys, queries).
        queries = first + tl.arange(0, ROWS)
        query_at, query_inside = _head(queries, length, HEADS, D)
        query = tl.load(projected + query_at, query_inside, 0)
        d_head = tl.load(d_heads + query_at, query_inside, 0)
        total = tl.load(_of_queries(totals, queries, tokens, length, HEADS), queries < length, 0)
        row_sum = tl.load(
            _of_queries(row_sums, queries, tokens, length, HEADS), queries < length, 0
        )
        products = tl.dot(key, tl.trans(query))
        scores = _scores(
            products, queries[None, :], keys[:, None], mask, length, CAUSAL, SIZE, HEADS
        )
        weights = tl.exp2(scores - total[None, :])
        kept = _dropped(weights, queries[None, :], keys[:, None], length, seed, limit)
        kept *= dropout_scale(limit)
        d_value += tl.dot(kept.to(d_head.dtype), d_head)
        d_scores = kept * tl.dot(value, tl.trans(d_head)) - weights * row_sum[None, :]
        d_key += tl.dot(d_scores.to(query.dtype), query)
    tl.store(d_projected + tokens * D + at, d_key * SIZE**-0.5, inside)
    tl.store(d_projected + 2 * tokens * D + at, d_value, inside)


@triton.jit
def _queries_backward(
    projected, d_projected, d_heads, totals, row_sums, mask, seed, limit, tokens, length, queries,
    CAUSAL: tl.constexpr, SIZE: tl.constexpr, HEADS: tl.constexpr,
    ROWS: tl.constexpr, D: tl.constexpr,
):  # fmt: skip
    at, inside = _head(queries, length, HEADS, D)
    query, d_head = tl.load(projected + at, inside, 0), tl.load(d_heads + at, inside, 0)
    total = tl.load(_of_queries(totals, queries, tokens, length, HEADS), queries < length, 0)
    row_sum = tl.load(_of_queries(row_sums, queries, tokens, length, HEADS), queries < length, 0)
    d_query = tl.zeros((ROWS, D // HEADS), tl.float32)
    for first in range(0, length, ROWS):  # All that follows is (queries, keys).
        keys = first + tl.arange(0, ROWS)
        key_at, key_inside = _head(keys, length, HEADS, D)
        key = tl.load(projected + tokens * D + key_at, key_inside, 0)
        value = tl.load(projected + 2 * tokens * D + key_at, key_inside, 0)
        products = tl.dot(query, tl.trans(key))
        scores = _scores(
            products, queries[:, None], keys[None, :], mask, length, CAUSAL, SIZE, HEADS
        )
        d_kept = tl.dot(d_head, tl.trans(value)) * dropout_scale(limit)
        d_weights = _dropped(d_kept, queries[:, None], keys[None, :], length, seed, limit)
        d_scores = tl.exp2(scores - total[:, None]) * (d_weights - row_sum[:, None])
        d_query += tl.dot(d_scores.to(key.dtype), key)
    tl.store(d_projected + at, d_query * SIZE**-0.5, inside)
