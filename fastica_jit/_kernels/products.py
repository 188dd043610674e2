"""The two matrix products that every pass is made of, in register blocks.

A block that overhangs the last row repeats that row, so that any row count is safe. Both products also
take int32 arrays, in which each entry is a pair of 16-bit integers along the axis that is summed over.
"""

from typing import Any

from .ir import Buffer, Emitter, Value, concatenate, routine
from .layout import COLUMNS, ROWS, TILE


def block_of(height: Value, first: Value, count: int) -> list[Value]:
    return [(first + offset).min(height - 1) for offset in range(count)]


@routine
def multiply(emit: Emitter, weights: Buffer, tile: Buffer, out: Buffer) -> None:
    """out[:len(weights)] = weights @ tile, computed in the tile's precision and rounded to out's."""
    _multiply(emit, weights, tile, out, (*weights.shape, TILE), COLUMNS * tile.lanes)


@routine
def multiply_small(emit: Emitter, left: Buffer, right: Buffer, out: Buffer) -> None:
    """out = left[:len(out), :len(right)] @ right. The rows of `right` and `out` are whole vectors."""
    _multiply(emit, left, right, out, (out.shape[0], *right.shape), right.lanes)


def _multiply(
    emit: Emitter, left: Buffer, right: Buffer, out: Buffer, sizes: tuple[Any, ...], width: int
) -> None:
    height, depth, length = sizes
    with emit.loop(length, width) as sample, emit.loop(height, ROWS) as first:
        rows = block_of(height, first, ROWS)
        sums = [right.variable(0, width) for _ in rows]
        with emit.loop(depth) as channel:
            z = right.load(channel, sample, lanes=width)
            for row, total in zip(rows, sums):
                total.add_product(z, left.load(row, channel))
        for row, total in zip(rows, sums):
            out.store(total, row, sample)


@routine
def correlate(emit: Emitter, left: Buffer, right: Buffer, totals: Buffer) -> None:
    """totals += left @ right.T over one tile's samples. `totals` comes from `zero_totals`."""
    _correlate(emit, left, right, TILE, 1.0, totals)


@routine
def correlate_pairs(emit: Emitter, left: Buffer, right: Buffer, unit: Value, totals: Buffer) -> None:
    """The same for pairs of samples, whose products count so many `unit`s."""
    _correlate(emit, left, right, TILE // 2, unit, totals)


def _correlate(
    emit: Emitter, left: Buffer, right: Buffer, length: int, unit: Value | float, totals: Buffer
) -> None:
    lanes = right.lanes
    with emit.loop(right.shape[0], COLUMNS) as column, emit.loop(left.shape[0], ROWS) as row:
        rows, columns = block_of(left.shape[0], row, ROWS), block_of(right.shape[0], column, COLUMNS)
        sums = [[right.variable(0, lanes) for _ in columns] for _ in rows]
        with emit.loop(length, lanes) as sample:
            zs = [right.load(channel, sample, lanes=lanes) for channel in columns]
            for channel, line in zip(rows, sums):
                g = left.load(channel, sample, lanes=lanes)
                for z, total in zip(zs, line):
                    total.add_product(g, z)
        block = _sum_each([total.to_float(right.bits) for line in sums for total in line])
        block = block.to_float(totals.bits) * unit
        for offset in range(ROWS):
            totals.add(block.pick(range(offset * COLUMNS, (offset + 1) * COLUMNS)), row + offset, column)


def _sum_each(vectors: list[Value]) -> Value:
    """Each vector's sum, in one lane. Folding them together takes a quarter of the shuffles."""
    joined = concatenate(vectors)
    while joined.lanes > len(vectors):
        joined = joined.pick(range(0, joined.lanes, 2)) + joined.pick(range(1, joined.lanes, 2))
    return joined
