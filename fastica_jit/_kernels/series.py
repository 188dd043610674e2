"""Two looks along short columns: for their autocovariances, and for a value that occurs twice."""

import math

import numpy as np

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, Variable, routine
from .._compiler.jit import allocating_kernel, kernel_or, nested
from .._compiler.linking import Strided
from .._compiler.sharing import share
from .._compiler.target import ROWS, VECTOR_BYTES
from .._core.types import Array

SPAN = ROWS * VECTOR_BYTES // 4
"""The lags, and the samples, of one register block."""
FEWEST_SAMPLED, LONGEST_STRIDE = 512, 7
TABLE_SIZE = 512
GOLDEN = 0x9E3779B97F4A7C15 - 2**64
"""2^64 over the golden ratio, for Knuth's multiplicative hash."""


def _lagged_products_in_numpy(series: Array) -> Array:
    return np.array([np.correlate(row, row, "full")[len(row) - 1 :] for row in series])


@kernel_or(_lagged_products_in_numpy)
def lagged_products(series: Array) -> Array:
    """For each row x, and each lag from 0 on, the sum of x[t] x[t + lag] in float32. Zeros may follow."""
    padded, sums = _padded(series)
    share(_sum_row, len(series), padded, sums)
    return sums


@formula
def _padded(series: Array) -> tuple[Array, Array]:
    count, length = series.shape
    whole = (length + SPAN - 1) // SPAN * SPAN
    padded = np.full((count, whole + 2 * SPAN), 0, np.float32, like=series).copy()
    padded[:, :length] = series
    return padded, np.empty_like(padded, shape=(count, whole))


@nested
def _sum_row(row: int, padded: Array, sums: Array) -> None:
    _sum_lags(row, padded, sums)


@routine
def _sum_lags(emit: Emitter, row: Value, x: Buffer, sums: Buffer) -> None:
    """Samples that lie a vector apart meet the same vectors, at lags that lie a vector apart."""
    lanes, length = x.lanes, sums.shape[1]
    with emit.loop(length, SPAN) as lag:
        totals = [x.variable(0, lanes) for _ in range(ROWS)]
        with emit.loop(length - lag, SPAN) as block, emit.loop(lanes) as offset:
            later = [x.load(row, block + offset + lag + lanes * i, lanes=lanes) for i in range(2 * ROWS - 1)]
            for i in range(ROWS):
                sample = x.load(row, block + offset + lanes * i)
                for j, total in enumerate(totals):
                    total.add_product(later[i + j], sample)
        for j, total in enumerate(totals):
            sums.store(total, row, lag + lanes * j)


@allocating_kernel
def repeats_a_value(rows: Strided) -> bool:
    """In some column, as far as a sample of the rows and a small hash table can tell."""
    return (
        _count_repeats(rows, min(len(rows) // FEWEST_SAMPLED + 1, LONGEST_STRIDE), np.empty(TABLE_SIZE)) > 0
    )


@routine
def _count_repeats(emit: Emitter, rows: Buffer, stride: Value, seen: Buffer) -> Value:
    with emit.loop(TABLE_SIZE) as slot:
        seen.store(seen.load(0).like(math.nan), slot)
    count = Variable(seen.load(0).like(0))
    with emit.loop(rows.shape[1]) as column, emit.loop((rows.shape[0] + stride - 1) / stride) as step:
        value = rows.load(step * stride, column).to_float(64)
        slot = (value.pattern() * GOLDEN).top_bits(TABLE_SIZE.bit_length() - 1)
        count.add(seen.load(slot).compare("==", value).choose(count.like(1), 0))
        seen.store(value, slot)
    return count
