"""A few sources among many dimensions, at a cost that follows their number.

A random direction holds so little of any source that its steps follow the noise. So the search also starts
from the directions whose fourth moments stand out (Cardoso, 1989).
"""

from dataclasses import dataclass

import numpy as np

from .._core.block import Block
from .._core.linalg import complex_products, eigh, polar
from .._core.request import Request
from .._core.samples import Samples
from .._core.types import Array
from .deflation import clearest_first
from .driver import SilentDriver
from .objective import Objective
from .solution import count_unsought
from .symmetric import roughly

SPARE_STARTS = 8
"""Chance makes some directions of noise stand out too."""


def candidates(objective: Objective, random: Array, driver: SilentDriver) -> Array:
    """Rough components, the clearest first: one for each `random` start, and as many again or more."""
    n_kurtotic = min(len(random) + SPARE_STARTS, count_unsought(random))
    kurtotic = _by_kurtosis(objective.samples, np.iscomplexobj(random))[:n_kurtotic]
    rough = roughly(objective, polar(np.vstack([kurtotic, random])), driver)
    return clearest_first(rough.w, rough.kappa, 0)


def _by_kurtosis(samples: Samples, is_complex: bool) -> Array:
    """The eigenvectors of E[|z|^2 z z'], as filters. Each value exceeds that of noise by a kurtosis."""
    products = samples.reduce(LongRows())
    values, vectors = eigh(complex_products(products)[0] if is_complex else products)
    return vectors.conj().T[np.argsort(-np.abs(values - np.median(values)), stable=True)]


@dataclass(frozen=True)
class LongRows(Request[Array]):
    """The sum of |z|^2 z z'."""

    def evaluate(self, block: Block) -> Array:
        z = block.rows
        weighted = block.xp.linalg.vector_norm(z, axis=1, keepdims=True) * z
        return block.answer(weighted.T @ weighted)

    def answer_size(self, width: int) -> int:
        return width**2
