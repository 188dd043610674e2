"""The two matrix products that every pass is made of, in register blocks.

Both also take int32 arrays, whose entries are pairs of 16-bit integers along the axis that is summed over.
"""

from .._compiler.ir import Buffer, Emitter, Value, block_of, concatenate, routine
from .._compiler.jit import nested
from .._compiler.target import COLUMNS, ROWS
from .._core.types import Array
from .layout import TILE


@nested
def multiply(weights: Array, tile: Array, out: Array) -> None:
    """out[:len(weights)] = weights @ tile, computed in the tile's precision and rounded to out's."""
    _multiply(weights, tile, out)


@nested
def correlate(left: Array, right: Array, unit: float, totals: Array) -> None:
    """totals += unit * left @ right.T over one tile's samples. `totals` needs spare rows and columns."""
    _correlate(left, right, unit, totals)


@routine
def _multiply(emit: Emitter, weights: Buffer, tile: Buffer, out: Buffer) -> None:
    (height, depth), width = weights.shape, COLUMNS * tile.lanes
    with emit.loop(TILE, width) as sample, emit.loop(height, ROWS) as first:
        rows = block_of(height, first, ROWS)
        sums = [tile.variable(0, width) for _ in rows]
        with emit.loop(depth) as channel:
            z = tile.load(channel, sample, lanes=width)
            for row, total in zip(rows, sums):
                total.add_product(z, weights.load(row, channel))
        for row, total in zip(rows, sums):
            out.store(total, row, sample)


@routine
def _correlate(emit: Emitter, left: Buffer, right: Buffer, unit: Value, totals: Buffer) -> None:
    length = TILE if right.is_float else TILE // 2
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
