"""The contrasts of `_contrasts`, as vector formulas. Each is a named tuple, so its type picks the kernel."""

from typing import Any, NamedTuple

from .._contrasts import GRID_KNEE
from .elementary import exp, tanh
from .ir import Value, concatenate


class Terms(NamedTuple):
    """g, g' and G at y, where G = value - log(factor) / log_divisor.

    Factors are multiplied along a tile, which then takes one logarithm and not one per sample.
    """

    g: Value
    dg: Value
    value: Value
    factor: Value | None = None
    log_divisor: Value | None = None


class LogCosh(NamedTuple):
    a: Any

    def terms(self, y: Value, row: Value) -> Terms:
        g = tanh(y * self.a)
        # log cosh u = |u| - log(1 + |tanh u|)
        return Terms(g, (1 - g * g) * self.a, abs(y), 1 + abs(g), self.a)


class Exp(NamedTuple):
    a: Any

    def terms(self, y: Value, row: Value) -> Terms:
        exponent = y * y * (self.a * -0.5)
        bell = exp(exponent)
        return Terms(y * bell, (2 * exponent + 1) * bell, (1 - bell) * (1 / self.a))


class Cube(NamedTuple):
    def terms(self, y: Value, row: Value) -> Terms:
        square = y * y
        return Terms(square * y, 3 * square, square * square * 0.25)


class Skew(NamedTuple):
    def terms(self, y: Value, row: Value) -> Terms:
        square = y * y
        return Terms(square, 2 * y, square * y * (1 / 3))


class Table(NamedTuple):
    pieces: Any
    """(rows, cells, 4) float64: per cell, G(y) = p0 + p1 y + p2 y^2 / 2. The fourth entry pads."""

    def terms(self, y: Value, row: Value) -> Terms:
        cells = grid_cell(y, self.pieces.shape[1])
        # One short load per lane and three shuffles: quicker than gather instructions, and portable.
        found = concatenate(
            [self.pieces.load(row, cells.lane(i).widen(), 0, lanes=4) for i in range(y.lanes)]
        )
        level, offset, slope = (y.like(found.pick(range(i, found.lanes, 4))) for i in range(3))
        return Terms(offset + slope * y, slope, level + (offset + slope * y * 0.5) * y)


def grid_cell(y: Value, n_cells: Value) -> Value:
    """The vector form of `_contrasts.grid_cell`. It is in range for any y, NaN included."""
    count = y.like(n_cells)
    position = (y / (abs(y) + GRID_KNEE) + 1) * (count * 0.5)
    return position.max(0).min(count - 1).truncate()
