"""The whitening pass: z = matrix @ ((row - shift) * scale), into tiles or into columns; and removal."""

import numpy as np

from .._compiler.ir import Buffer, Emitter, Value, routine
from .._compiler.jit import kernel
from .._compiler.linking import Strided
from .._core.request import Projection, Removal
from .._core.types import Array
from .layout import TILE, empty_tiles
from .products import multiply
from .transpose import fill_tile


class Projector:
    """A projection as the kernels take it."""

    def __init__(self, projection: Projection) -> None:
        self.precision = projection.precision
        self.height, self.width = projection.matrix.shape
        self._arithmetic = projection.arithmetic
        self._operands = np.array(projection.mean, np.float64), *projection.balanced
        self._offset = np.zeros(self.height) if projection.offset is None else np.array(projection.offset)

    def pack(self, rows: Array, tiles: Array) -> float:
        """Fill `tiles`, and return the largest squared length of a row."""
        return pack(rows, *self._operands, self._scratch(), tiles)

    def write(self, rows: Array, columns: Array, at: int) -> bool:
        """Fill columns[:, at : at + len(rows)], and tell whether all of that is finite."""
        z = empty_tiles(self.height, dtype=self._arithmetic)
        zeros = np.zeros(1)
        project(rows, *self._operands, self._offset, self._scratch(), z, columns, at, zeros)
        return zeros[0] == 0

    def project(self, rows: Array) -> Array:
        """The projected rows, with each column contiguous."""
        columns: Array = np.empty((self.height, len(rows)), self.precision)
        self.write(rows, columns, 0)
        return columns.T

    def _scratch(self) -> Array:
        return empty_tiles(self.width, dtype=self._arithmetic)


class Remover(Projector):
    """The same for the rows that a removal leaves."""

    def __init__(self, removal: Removal) -> None:
        super().__init__(removal.sources)
        self.precision = removal.precision
        self.height = self.width
        self._mixing = np.array(removal.mixing, np.float64, order="C")

    def write(self, rows: Array, columns: Array, at: int) -> bool:
        unmoved = np.array([np.zeros(self.width), np.ones(self.width)])
        tiles = self._scratch(), self._scratch(), empty_tiles(self._mixing.shape[1], dtype=np.float64)
        zeros = np.zeros(1)
        remove(rows, *self._operands, self._mixing, unmoved, *tiles, columns, at, zeros)
        return zeros[0] == 0


@kernel
def pack(rows: Strided, shift: Array, scale: Array, matrix: Array, scratch: Array, tiles: Array) -> float:
    """Fill all of `tiles` with z, and give the largest |z|^2."""
    largest = 0.0
    for index in range(len(tiles)):
        fill_tile(rows, index * TILE, shift, scale, scratch)
        multiply(matrix, scratch, tiles[index])
        largest = max(largest, largest_square(tiles[index]))
    return largest


@kernel
def project(
    rows: Strided,
    shift: Array,
    scale: Array,
    matrix: Array,
    offset: Array,
    scratch: Array,
    z: Array,
    out: Array,
    at: int,
    zeros: Array,
) -> None:
    """out[:, at : at + len(rows)] = z + offset. Adds 0 times that to zeros[0]: NaN, unless all is finite."""
    for start in range(0, len(rows), TILE):
        fill_tile(rows, start, shift, scale, scratch)
        multiply(matrix, scratch, z)
        _copy_out(z, offset, min(TILE, len(rows) - start), out, at + start, zeros)


@kernel
def remove(
    rows: Strided,
    shift: Array,
    scale: Array,
    matrix: Array,
    mixing: Array,
    unmoved: Array,
    tile: Array,
    removed: Array,
    z: Array,
    out: Array,
    at: int,
    zeros: Array,
) -> None:
    """As `project`, but it writes row - mixing @ z. `unmoved` is a row of zeros and a row of ones."""
    for start in range(0, len(rows), TILE):
        fill_tile(rows, start, shift, scale, tile)
        multiply(matrix, tile, z)
        multiply(mixing, z, removed)
        fill_tile(rows, start, unmoved[0], unmoved[1], tile)  # adding the shift back would round
        _subtract(removed, tile)
        _copy_out(tile, unmoved[0], min(TILE, len(rows) - start), out, at + start, zeros)


@routine
def _subtract(emit: Emitter, removed: Buffer, tile: Buffer) -> None:
    with emit.loop(tile.shape[0]) as channel, emit.loop(TILE, tile.lanes) as sample:
        tile.add(removed.load(channel, sample, lanes=tile.lanes) * -1, channel, sample)


@routine
def _copy_out(
    emit: Emitter, tile: Buffer, offset: Buffer, count: Value, out: Buffer, at: Value, zeros: Buffer
) -> None:
    whole = count / out.lanes * out.lanes
    with emit.loop(tile.shape[0]) as channel:
        for first, length, lanes in (0, whole, out.lanes), (whole, count - whole, 1):
            zero = out.variable(0.0, lanes)
            with emit.loop(length, lanes) as step:
                sample = step + first
                out.prefetch(channel + 1, at + sample)
                values = (tile.load(channel, sample, lanes=lanes) + offset.load(channel)).to_float(out.bits)
                out.store(values, channel, at + sample)
                zero.add(values * 0)
            zeros.add(zero.fold(), 0)


def emit_largest_square(emit: Emitter, tile: Buffer) -> Value:
    """The largest squared length of a sample."""
    width = 4 * tile.lanes
    largest = tile.variable(0.0, width)
    with emit.loop(TILE, width) as sample:
        norm = tile.variable(0.0, width)
        with emit.loop(tile.shape[0]) as channel:
            z = tile.load(channel, sample, lanes=width)
            norm.add(z * z)
        largest.set(largest.max(norm))
    return largest.fold(Value.max).to_float(64)


largest_square = routine(emit_largest_square)
