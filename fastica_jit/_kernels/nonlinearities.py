"""The contrasts as vector formulas. One kernel has them all, and chooses at run time."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._compiler.elementary import exp, rough_tanh, tanh
from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, Value, concatenate, routine
from .._compiler.jit import nested
from .._compiler.target import COLUMNS
from .._contrasts import BUILT_IN
from .._core.contrast import Contrast
from .._core.grid import GRID_KNEE, Table
from .._core.types import Array
from .layout import TILE

KINDS = (*BUILT_IN, Table)
"""By the contrast's exact type, since a subclass may compute anything."""


def has_formula(request: object) -> bool:
    """Whether kernels know its contrast, if it has one."""
    return not hasattr(request, "contrast") or type(request.contrast) in KINDS


class Nonlinearity(NamedTuple):
    """A contrast, as the kernels take it."""

    kind: Any
    """Its place in KINDS."""
    a: Any
    pieces: Any
    """Those of a `Table`. The others have a single one, which holds at 0."""


def nonlinearity_of(contrast: Contrast) -> Nonlinearity:
    return (
        Nonlinearity(KINDS.index(Table), 1.0, contrast.pieces)
        if type(contrast) is Table
        else _built_in(contrast)
    )


@functools.lru_cache(maxsize=32)
def _built_in(contrast: Contrast) -> Nonlinearity:
    g, dg, value = contrast.terms(np, np.zeros((1, 1, 1)))
    return Nonlinearity(
        KINDS.index(type(contrast)), getattr(contrast, "a", 1.0), np.dstack([value, g, dg, 0 * g])
    )


@formula
def at_zero(pieces: Array, count: int) -> tuple[Array, Array]:
    """G(0) and g'(0) for so many components. The zeros that fill the tiles add those."""
    own, middle = np.minimum(np.arange(count, like=pieces), pieces.shape[0] - 1), pieces.shape[1] // 2
    return pieces[own, middle, 0], pieces[own, middle, 2]


class Terms(NamedTuple):
    """g, g' and G at y, where G = value - log(factor) / log_divisor.

    Factors are multiplied along a tile, which then takes one logarithm and not one per sample.
    """

    g: Value
    dg: Value
    value: Value
    factor: Value | None = None
    log_divisor: Value | None = None


def _logcosh(tanh: Callable[[Value], Value], contrast: Nonlinearity, y: Value, row: Value) -> Terms:
    g = tanh(y * contrast.a)
    # log cosh u = |u| - log(1 + |tanh u|)
    return Terms(g, (1 - g * g) * contrast.a, abs(y), 1 + abs(g), contrast.a)


def _exp(contrast: Nonlinearity, y: Value, row: Value) -> Terms:
    exponent = y * y * (contrast.a * -0.5)
    bell = exp(exponent)
    return Terms(y * bell, (2 * exponent + 1) * bell, (1 - bell) * (1 / contrast.a))


def _cube(contrast: Nonlinearity, y: Value, row: Value) -> Terms:
    square = y * y
    return Terms(square * y, 3 * square, square * square * 0.25)


def _skew(contrast: Nonlinearity, y: Value, row: Value) -> Terms:
    square = y * y
    return Terms(square, 2 * y, square * y * (1 / 3))


def table_terms(contrast: Nonlinearity, y: Value, row: Value) -> Terms:
    cells = vector_grid_cell(y, contrast.pieces.shape[1])
    # One short load per lane and three shuffles: quicker than gather instructions, and portable.
    found = concatenate(
        [contrast.pieces.load(row, cells.lane(i).widen(), 0, lanes=4) for i in range(y.lanes)]
    )
    level, offset, slope = (y.like(found.pick(range(i, found.lanes, 4))) for i in range(3))
    return Terms(offset + slope * y, slope, level + (offset + slope * y * 0.5) * y)


def each_kind(
    contrast: Nonlinearity, count: int = len(KINDS), is_rough: bool = False
) -> Iterator[tuple[Callable[..., Terms], int]]:
    """A loop over this emits a branch for each kind, given its terms and the registers to do abreast.

    Formulas are long chains, which several registers should go through together. Look-ups are not.
    """
    logcosh = functools.partial(_logcosh, rough_tanh if is_rough else tanh)
    formulas: list[Callable[..., Terms]] = [logcosh, _exp, _cube, _skew, table_terms]
    for kind, terms in enumerate(formulas[:count]):
        with contrast.kind.if_equal(kind):
            yield functools.partial(terms, contrast), 1 if terms is table_terms else COLUMNS


def vector_grid_cell(y: Value, n_cells: Value) -> Value:
    """The vector form of `grid.grid_cell`. It is in range for any y, NaN included."""
    count = y.like(n_cells)
    position = (y / (abs(y) + GRID_KNEE) + 1) * (count * 0.5)
    return position.max(0).min(count - 1).truncate()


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
        sums.add(self._dg.fold(), row, sums.shape[1] - 2)
        sums.add(value, row, sums.shape[1] - 1)


@nested
def activate(
    contrast: Nonlinearity, y: Array, first: int, wants_slope: bool, sums: Array, upcoming: Array
) -> None:
    """Replace y, the components from `first` on, by g(y) or g'(y). Add g' and G to the end of `sums`.

    The memory bus is idle here, so it fetches the `upcoming` tile.
    """
    _activate(contrast, y, first, wants_slope, sums, upcoming)


@routine
def _activate(
    emit: Emitter, contrast: Any, y: Buffer, first: Value, wants_slope: Value, sums: Buffer, upcoming: Buffer
) -> None:
    for terms_at, abreast in each_kind(contrast):
        width = abreast * y.lanes
        with emit.loop(y.shape[0]) as row:
            tally = Tally(y, width)
            with emit.loop(TILE, width) as sample:
                upcoming.prefetch_row(first + row, sample, width)
                terms = terms_at(y.load(row, sample, lanes=width), first + row)
                y.store(wants_slope.splat(width).choose(terms.dg, terms.g), row, sample)
                tally.add(terms)
            tally.add_to(sums, first + row)
