"""The contrasts that `fun` can name, written for any array namespace `xp`.

Pickles name this module, so it stays where it is.
"""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ._core.contrast import Contrast

LEAST_A_IN_FLOAT32 = 0.5
"""With a smaller a, g is so nearly linear that float32 rounds away too much of the rest."""


@dataclass(frozen=True)
class _Scaled(Contrast):
    a: float = 1.0
    survives_16_bits = True

    def __post_init__(self) -> None:
        if not (isinstance(self.a, numbers.Real) and 0 < self.a < math.inf):
            raise ValueError(f"{type(self).__name__} needs a finite a > 0, not {self.a!r}.")
        object.__setattr__(self, "a", float(self.a))  # one compiled kernel for every type of number

    @property
    def label(self) -> str:
        return f"{super().label}({self.a})"

    @property
    def ceiling(self) -> float:
        return self.a

    @property
    def survives_float32(self) -> bool:
        return self.a >= LEAST_A_IN_FLOAT32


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
        g_shape, dg_shape = (tuple(getattr(term, "shape", ())) for term in (g, dg))
        if g_shape != y.shape or dg_shape not in (y.shape, y.shape[:1]):
            raise ValueError(
                f"For y of shape {tuple(y.shape)}, fun(y) returned shapes {g_shape} and {dg_shape}. "
                "g must have y's shape; g' the same, or be averaged over the last axis."
            )
        if not (xp.all(xp.isfinite(g)) and xp.all(xp.isfinite(dg))):
            raise ValueError("fun(y) returned NaN or infinity for finite y.")
        dg = xp.broadcast_to(dg[:, None], y.shape) if dg.ndim == 1 else dg
        return g, dg, value[0] if value else xp.full_like(y, math.nan)


BUILT_IN: tuple[Any, ...] = LogCosh, Exp, Cube, Skew
NAMED: dict[str, Contrast] = {
    "auto": LogCosh(),
    "logcosh": LogCosh(),
    "exp": Exp(),
    "cube": Cube(),
    "skew": Skew(),
    "adaptive": LogCosh(),
}
"""The contrast that each name starts from."""

Name = Literal["auto", "logcosh", "exp", "cube", "skew", "adaptive"]
Fun = Name | Contrast | Callable[[Any], Any]


def contrast_of(fun: Fun) -> Contrast:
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
