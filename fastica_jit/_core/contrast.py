"""What solvers need of a contrast function G, with g = G' and g'."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .types import Array

TINY = 1e-20
"""Keeps a complex modulus from 0."""
ROUNDING = 1e-22
"""A share of a function's mean square that may be all float64's rounding."""


class Contrast(ABC):
    longest_step: ClassVar[float] = 0.5
    """In radians: how far a quasi-Newton step may turn a pair of components."""
    survives_16_bits: ClassVar[bool] = False
    """Whether g grows so slowly that rounding it on the scale of its peaks leaves enough of the rest."""

    @abstractmethod
    def terms(self, xp: Any, y: Any) -> tuple[Any, Any, Any]:
        """g(y), g'(y) and G(y) for y of shape (components, samples)."""

    def of_components(self, chosen: Array) -> "Contrast":
        """For a pass that evaluates only those."""
        return self

    @property
    def label(self) -> str:
        return type(self).__name__.lower()

    @property
    def spread(self) -> float:
        """sqrt(n) times the standard error of kappa for Gaussian y. NaN if g is fitted to the data."""
        return _kappa_spread(self)

    @property
    def value_spread(self) -> float:
        """sqrt(n) times the standard deviation of mean(G(y)), for standardised Gaussian y."""
        return _value_spread(self)

    @property
    def ceiling(self) -> float:
        """Where kappa = E[g'(y) - y g(y)] levels off for ever sparser data, if it does."""
        return math.inf

    @property
    def survives_float32(self) -> bool:
        """False if g may be so nearly linear that float32 would round away the rest."""
        return True


def modulus_terms(contrast: Contrast, xp: Any, real: Any, imag: Any) -> tuple[Any, Any, Any]:
    """For G(|y|) of complex y: the factor h that makes the score h y, and its two Wirtinger derivatives.

    The derivative by y is the second item. That by conj(y) is the third item times y^2.
    """
    square = real * real + imag * imag + TINY
    g, dg, _ = contrast.terms(xp, xp.sqrt(square))
    h = g / xp.sqrt(square)
    return h, (dg + h) / 2, (dg - h) / (2 * square)


def gaussian_moments(function: Callable[[Array], Array]) -> tuple[float, float]:
    """The mean of function(y) for Gaussian y, and the variance that is left when y is standardised."""
    y = np.linspace(-8, 8, 1600)
    density = np.exp(-y * y / 2)
    weight = density / density.sum()
    values = function(y[:, None])[:, 0]  # one y per component, in case g' comes averaged over the samples
    rest = values
    for pinned in np.ones_like(y), y, (y * y - 1) / math.sqrt(2):
        rest = rest - (weight @ (rest * pinned)) * pinned
    if weight @ rest**2 <= ROUNDING * (weight @ values**2):
        raise ValueError("fun is linear, to within rounding, so it cannot tell one direction from another.")
    return weight @ values, weight @ rest**2


@functools.lru_cache(maxsize=32)
def _kappa_spread(contrast: Contrast) -> float:
    def kappa(y: Array) -> Array:
        g, dg, _ = contrast.terms(np, y)
        return dg - y * g

    return math.sqrt(gaussian_moments(kappa)[1])


@functools.lru_cache(maxsize=32)
def _value_spread(contrast: Contrast) -> float:
    """NaN if G is unknown."""
    return math.sqrt(gaussian_moments(lambda y: contrast.terms(np, y)[2])[1])
