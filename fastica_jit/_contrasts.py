"""Contrast functions G with g = G' and g', written for any array namespace `xp`."""

import functools
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ._types import Array

TINY = 1e-20
"""Keeps a complex modulus from 0."""
GRID_KNEE = 2.0
"""Histograms and tables divide y / (GRID_KNEE + |y|) evenly: fine near 0, and no y falls outside."""


def grid_cell(xp: Any, y: Any, n_cells: int) -> Any:
    """The index of the cell that holds y."""
    position = (y / (xp.abs(y) + GRID_KNEE) + 1) * (n_cells / 2)
    return xp.astype(xp.clip(position, 0.0, n_cells - 1.0), xp.int64)


def grid_points(positions: Array, n_cells: int) -> Array:
    """The y at positions along the grid: whole numbers are edges of cells, and halves their middles."""
    u = 2 * positions / n_cells - 1
    return GRID_KNEE * u / (1 - np.abs(u))


class Contrast(ABC):
    longest_step: ClassVar[float] = 0.5
    """In radians: how far a quasi-Newton step may turn a pair of components."""

    @abstractmethod
    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        """g(y), g'(y) and G(y) for y of shape (components, samples)."""

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    def significance(self, bend: Array, n: int) -> Array:
        """E[g'(y) - y g(y)] over n samples, in units of its standard error for Gaussian y."""
        return np.abs(bend) * (n**0.5 / gaussian_spread(self))

    def strength(self, bend: Array) -> Array:
        """How far from Gaussian a component is, given its E[g'(y) - y g(y)]."""
        return bend**2

    @property
    def survives_float32(self) -> bool:
        """False if g may be so nearly linear that float32 would round away the rest."""
        return True


@dataclass(frozen=True)
class _Scaled(Contrast):
    a: float = 1.0

    def __post_init__(self) -> None:
        if not (isinstance(self.a, numbers.Real) and 0 < self.a < math.inf):
            raise ValueError(f"{type(self).__name__} needs a finite a > 0, not {self.a!r}.")
        object.__setattr__(self, "a", float(self.a))  # one compiled kernel for every type of number

    @property
    def label(self) -> str:
        return f"{super().label}({self.a})"

    def strength(self, bend: Array) -> Array:
        # The bend levels off at g'(0) = a for sparse data, where a source would hardly beat a mixture.
        return (bend / np.clip(1 - bend / self.a, 1e-6, 1)) ** 2

    @property
    def survives_float32(self) -> bool:
        return self.a >= 0.5


class LogCosh(_Scaled):
    """The contrast G(u) = log cosh(a u) / a, with g(u) = tanh(a u): the best for general use.

    Parameters
    ----------
    a : float
        Any positive number. Larger values suit more sharply peaked sources.

    Examples
    --------
    >>> LogCosh(1.5)
    LogCosh(a=1.5)
    """

    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        g = xp.tanh(self.a * y)
        return g, self.a * (1 - g * g), xp.abs(y) - xp.log1p(xp.abs(g)) / self.a


class Exp(_Scaled):
    """The contrast with g(u) = u exp(-a u^2 / 2), which ignores the far tails.

    Parameters
    ----------
    a : float
        Any positive number.

    Examples
    --------
    >>> Exp(0.5)
    Exp(a=0.5)
    """

    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        exponent = -self.a / 2 * y * y
        bell = xp.exp(exponent)
        return y * bell, (1 + 2 * exponent) * bell, (1 - bell) / self.a


@dataclass(frozen=True)
class Cube(Contrast):
    """Kurtosis: g(u) = u^3."""

    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        square = y * y
        return square * y, 3 * square, square * square / 4


@dataclass(frozen=True)
class Skew(Contrast):
    """Skewness: g(u) = u^2."""

    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        square = y * y
        return square, 2 * y, square * y / 3


@dataclass(frozen=True, eq=False)
class Table(Contrast):
    """A contrast of its own for each component, with g piecewise linear on the grid."""

    pieces: Array
    """(components, cells, 4): in each cell, G(y) = p0 + p1 y + p2 y^2 / 2. The fourth entry pads."""
    longest_step = 0.05  # a fitted score may have a valley for each state of a source

    def significance(self, bend: Array, n: int) -> Array:
        # For a fitted score, n * bend is a chi-squared statistic. The divisor allows for the fitting.
        return np.sqrt(n * np.maximum(bend, 0)) / 1.5

    @classmethod
    def through(cls, g: Array) -> "Table":
        """The table through the values g (components, cells - 1) at the inner edges of the cells."""
        n_cells = g.shape[1] + 1
        edges = grid_points(np.arange(1, n_cells), n_cells)
        value = np.cumsum(np.pad((g[:, 1:] + g[:, :-1]) / 2 * np.diff(edges), ((0, 0), (1, 0))), axis=1)
        value -= value[:, [n_cells // 2 - 1]]
        # A cell is anchored at its left edge. In the two unbounded cells g stays level.
        anchor = np.maximum(np.arange(n_cells) - 1, 0)
        y, slope = edges[anchor], np.pad(np.diff(g) / np.diff(edges), ((0, 0), (1, 1)))
        offset = g[:, anchor] - slope * y
        level = value[:, anchor] - (offset + slope * y / 2) * y
        return cls(np.ascontiguousarray(np.stack([level, offset, slope, np.zeros_like(level)], axis=-1)))

    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        rows, n_cells, _ = self.pieces.shape
        starts = xp.asarray(n_cells * np.arange(rows)[:, None], device=y.device)
        flat = xp.reshape(grid_cell(xp, y, n_cells) + starts, (-1,))
        pieces = xp.asarray(self.pieces.reshape(-1, 4), dtype=y.dtype, device=y.device)
        level, offset, slope = (xp.reshape(xp.take(pieces[:, i], flat), y.shape) for i in range(3))
        return offset + slope * y, slope, level + (offset + slope * y / 2) * y


@dataclass(frozen=True, eq=False)
class Custom(Contrast):
    """The user's own: `function(y)` returns (g, g') or (g, g', G). An unknown G is NaN."""

    function: Callable[[Any], Any]

    @property
    def survives_float32(self) -> bool:
        return False

    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        # A copy, since functions written for scikit-learn overwrite their argument.
        answer = self.function(xp.asarray(y, copy=True))
        if not (isinstance(answer, tuple | list) and len(answer) in (2, 3)):
            raise TypeError("fun(y) must return the pair (g(y), g'(y)), with G(y) as an optional third item.")
        g, dg, *value = answer
        shapes = tuple(getattr(g, "shape", ())), tuple(getattr(dg, "shape", ()))
        if shapes[0] != y.shape or shapes[1] not in (y.shape, y.shape[:1]):
            raise ValueError(
                f"For y of shape {tuple(y.shape)}, fun(y) returned shapes {shapes[0]} and {shapes[1]}. "
                "g must have y's shape; g' the same, or be averaged over the last axis."
            )
        if not (xp.all(xp.isfinite(g)) and xp.all(xp.isfinite(dg))):
            raise ValueError("fun(y) returned NaN or infinity for finite y.")
        dg = xp.broadcast_to(dg[:, None], y.shape) if dg.ndim == 1 else dg
        return g, dg, value[0] if value else xp.full_like(y, math.nan)


def modulus_terms(contrast: Contrast, xp: Any, real: Any, imag: Any) -> tuple[Any, Any, Any]:
    """For G(|y|) of complex y: the factor h that makes the score h y, and its two Wirtinger derivatives.

    The derivative by y is the second item. That by conj(y) is the third item times y^2.
    """
    square = real * real + imag * imag + TINY
    g, dg, _ = contrast.terms(xp, xp.sqrt(square))
    h = g / xp.sqrt(square)
    return h, (dg + h) / 2, (dg - h) / (2 * square)


NAMED: dict[str, Contrast] = {
    "auto": LogCosh(),
    "logcosh": LogCosh(),
    "exp": Exp(),
    "cube": Cube(),
    "skew": Skew(),
    "adaptive": LogCosh(),
}
"""The contrast that each name starts from."""

Fun = str | Contrast | Callable[[Any], Any]


def resolve(fun: Fun) -> Contrast:
    """The contrast that the `fun` option names."""
    if isinstance(fun, Contrast):
        return fun
    if isinstance(fun, type) and issubclass(fun, Contrast):
        raise TypeError(f"fun={fun.__name__} is a class. Pass {fun.__name__}(a), with a number a.")
    if callable(fun):
        return Custom(fun)
    if isinstance(fun, str) and fun in NAMED:
        return NAMED[fun]
    raise ValueError(
        f"fun={fun!r} is unknown. Use one of {', '.join(map(repr, NAMED))} ('logcosh' has g = tanh, "
        "'exp' is also known as gauss and 'cube' as pow3), LogCosh(a), Exp(a) or a function."
    )


def labelled(label: str) -> Contrast | None:
    """The built-in contrast that has this label."""
    name, _, a = label.rstrip(")").partition("(")
    return {"logcosh": LogCosh, "exp": Exp}[name](float(a)) if a else NAMED.get(name)


def gaussian_moments(function: Callable[[Array], Array]) -> tuple[float, float]:
    """The mean of function(y) for Gaussian y, and the variance that is left when y is standardised."""
    y = np.linspace(-8, 8, 1600)
    weight = np.exp(-y * y / 2) / np.exp(-y * y / 2).sum()
    rest = values = function(y[:, None])[:, 0]  # one y per row, in case g' comes averaged along rows
    for pinned in np.ones_like(y), y, (y * y - 1) / math.sqrt(2):
        rest = rest - (weight @ (rest * pinned)) * pinned
    if not weight @ rest**2 > 1e-22 * (weight @ values**2):
        raise ValueError("fun is linear, to within rounding, so it cannot tell one direction from another.")
    return weight @ values, weight @ rest**2


@functools.lru_cache(maxsize=32)
def gaussian_spread(contrast: Contrast) -> float:
    """sqrt(n) times the standard deviation of mean(g'(y) - y g(y)), for standardised Gaussian y."""

    def bend(y: Array) -> Array:
        g, dg, _ = contrast.terms(np, y)
        return dg - y * g

    return math.sqrt(gaussian_moments(bend)[1])
