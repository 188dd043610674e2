"""The contrasts as vector formulas. Each is a named tuple, so its type picks the kernel."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._contrasts import BUILT_IN, Cube, Exp, LogCosh, Skew
from .._core.contrast import Contrast, gaussian_spread
from .._core.grid import GRID_KNEE, Table
from .elementary import exp, tanh
from .ir import Buffer, Value, Variable, concatenate
from .layout import COLUMNS


class Terms(NamedTuple):
    """g, g' and G at y, where G = value - log(factor) / log_divisor.

    Factors are multiplied along a tile, which then takes one logarithm and not one per sample.
    """

    g: Value
    dg: Value
    value: Value
    factor: Value | None = None
    log_divisor: Value | None = None


class LogCoshFormula(NamedTuple):
    a: Any

    def terms(self, y: Value, row: Value) -> Terms:
        g = tanh(y * self.a)
        # log cosh u = |u| - log(1 + |tanh u|)
        return Terms(g, (1 - g * g) * self.a, abs(y), 1 + abs(g), self.a)


class ExpFormula(NamedTuple):
    a: Any

    def terms(self, y: Value, row: Value) -> Terms:
        exponent = y * y * (self.a * -0.5)
        bell = exp(exponent)
        return Terms(y * bell, (2 * exponent + 1) * bell, (1 - bell) * (1 / self.a))


class CubeFormula(NamedTuple):
    def terms(self, y: Value, row: Value) -> Terms:
        square = y * y
        return Terms(square * y, 3 * square, square * square * 0.25)


class SkewFormula(NamedTuple):
    def terms(self, y: Value, row: Value) -> Terms:
        square = y * y
        return Terms(square, 2 * y, square * y * (1 / 3))


class AnyFormula(NamedTuple):
    """One of the built-in contrasts, chosen at run time, so that a long kernel compiles only once."""

    kind: Any
    """Its place in BUILT_IN."""
    a: Any
    slope_at_zero: Any
    spread: Any
    ceiling: Any

    def terms(self, y: Value, row: Value) -> Terms:
        chosen = [Variable(y.like(1)) for _ in range(4)]
        for kind, contrast in enumerate(BUILT_IN):
            formula = FORMULAS[contrast]
            with self.kind.if_equal(kind):
                for variable, term in zip(chosen, formula(*[self.a for _ in formula._fields]).terms(y, row)):
                    if term:
                        variable.set(term)
        g, dg, value, factor = (variable.wrap(variable.ir) for variable in chosen)
        return Terms(g, dg, value, factor, self.a)


@functools.lru_cache(maxsize=32)
def any_formula(contrast: Contrast) -> AnyFormula:
    _, slope_at_zero, _ = contrast.terms(np, np.zeros(1))
    kind, a = BUILT_IN.index(type(contrast)), getattr(contrast, "a", 1.0)
    return AnyFormula(kind, a, slope_at_zero.item(), gaussian_spread(contrast), contrast.ceiling)


class TableFormula(NamedTuple):
    pieces: Any
    """(rows, cells, 4) float64: per cell, G(y) = p0 + p1 y + p2 y^2 / 2. The fourth entry pads."""

    def terms(self, y: Value, row: Value) -> Terms:
        cells = vector_grid_cell(y, self.pieces.shape[1])
        # One short load per lane and three shuffles: quicker than gather instructions, and portable.
        found = concatenate(
            [self.pieces.load(row, cells.lane(i).widen(), 0, lanes=4) for i in range(y.lanes)]
        )
        level, offset, slope = (y.like(found.pick(range(i, found.lanes, 4))) for i in range(3))
        return Terms(offset + slope * y, slope, level + (offset + slope * y * 0.5) * y)


def vector_grid_cell(y: Value, n_cells: Value) -> Value:
    """The vector form of `grid.grid_cell`. It is in range for any y, NaN included."""
    count = y.like(n_cells)
    position = (y / (abs(y) + GRID_KNEE) + 1) * (count * 0.5)
    return position.max(0).min(count - 1).truncate()


FORMULAS: dict[type, Any] = {
    LogCosh: LogCoshFormula,
    Exp: ExpFormula,
    Cube: CubeFormula,
    Skew: SkewFormula,
    Table: TableFormula,
}
"""By the contrast's exact type, since a subclass may compute anything. Each takes the contrast's fields."""


class Tally:
    """The sums of g' and G along one row of a tile."""

    def __init__(self, y: Buffer, width: int) -> None:
        self._dg, self._value = y.variable(0.0, width), y.variable(0.0, width)
        self._product = y.variable(1.0, width)
        self._log_divisor: Value | None = None

    def add(self, terms: Terms) -> None:
        self._dg.add(terms.dg)
        self._value.add(terms.value)
        if terms.factor:
            self._product.set(self._product * terms.factor)
            self._log_divisor = terms.log_divisor

    def add_to(self, sums: Buffer, row: Value) -> None:
        value = self._value.fold().to_float(64)
        if self._log_divisor:
            # Factors are at most 2: a lane's 2^64 fits in float32, and a tile's 2^512 in float64.
            value -= self._product.to_float(64).fold(Value.__mul__).call("log") / self._log_divisor
        sums.add(self._dg.fold(), 0, row)
        sums.add(value, 1, row)


def lanes_abreast(contrast: Any, y: Buffer) -> int:
    """Formulas are long chains, so several registers go through them abreast; look-ups are not."""
    return y.lanes if isinstance(contrast, TableFormula) else COLUMNS * y.lanes
