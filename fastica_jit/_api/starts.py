"""The three kinds of `w_init`."""

import functools
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .._core import checks
from .._core.linalg import product, unit_rows
from .._core.types import Array, Seed
from .._prepare.axes import Axes
from .._result import ICAResult
from .._solvers.stages import GIVEN, NEARBY, RANDOM

CONTINUE = "To continue from an earlier fit, pass its result as w_init."
NEARLY_ORTHOGONAL = 0.1
"""A cosine that is above the sampling error of a few thousand rows."""
ONE_IN_A_MILLION = 1e-6
"""How often a random start may be taken for a mixing matrix."""
LEAST_NEW = 1e-6
"""The sine between an earlier component and the span of the others, below which it has merged with them."""


def checked_matrix(w_init: Any) -> Array:
    """As far as that can be done before the rank is known."""
    matrix = checks.matrix("w_init", w_init)
    if matrix.shape[0] <= matrix.shape[1]:
        checks.independent_rows("w_init", matrix)
    return matrix


class Start(Protocol):
    kind: int
    """Its `rows` are for standardised columns if RANDOM, white ones if GIVEN, and X's own if NEARBY."""

    def rows(self, k: int, p: int) -> Array | None:
        """For compiled code, which has yet to find the axes. None for a misfit."""

    def on(self, axes: Axes, k: int) -> Array:
        """For k components, in white space."""


class RandomStart:
    kind = RANDOM

    def __init__(self, rng: Seed) -> None:
        is_plain_seed = type(rng) is int and rng >= 0
        self._source = rng if is_plain_seed else checks.generator(rng)
        self._drawn: Array | None = None

    def rows(self, k: int, p: int) -> Array:
        source = self._source
        self._drawn = _seeded(source, k, p) if type(source) is int else _normals(source, k, p)
        return self._drawn

    def on(self, axes: Axes, k: int) -> Array:
        if self._drawn is None:
            return axes.random_start(checks.generator(self._source), k)
        return axes.start_from(self._drawn)


def _normals(rng: Seed, k: int, p: int) -> Array:
    return checks.generator(rng).standard_normal((k, p))


_seeded = functools.lru_cache(maxsize=8)(_normals)
"""Seeding a generator takes as long as a small fit."""


@dataclass(frozen=True)
class MatrixStart:
    w_init: Array
    may_be_cut: bool = False
    """Whether its first columns serve, where the rank is lower than it expects."""
    kind = GIVEN

    def rows(self, k: int, p: int) -> Array | None:
        return _if_real((k, k), self.w_init)

    def on(self, axes: Axes, k: int) -> Array:
        _check_is_no_mixing(self.w_init, axes)
        width, p = axes.matrix.shape
        if self.may_be_cut and self.w_init.shape[1] > width:
            return start_in(self.w_init[:, :width], axes)[:k]
        if (shape := self.w_init.shape) != (k, width):
            raise ValueError(
                f"w_init must have shape {(k, width)}, for {k} components in whitened space, not {shape}."
                + (f" It looks like an unmixing matrix. {CONTINUE}" if shape == (k, p) else "")
            )
        return in_numbers_of(axes, self.w_init)


@dataclass(frozen=True)
class EarlierStart:
    earlier: ICAResult
    kind = NEARBY

    def rows(self, k: int, p: int) -> Array | None:
        return _if_real((k, p), self.earlier.unmixing[self.earlier.extraction_order])

    def on(self, axes: Axes, k: int) -> Array:
        earlier = self.earlier.unmixing[self.earlier.extraction_order]
        return start_in(product(earlier, axes.inverse), axes)[:k]


def start_in(w: Array, axes: Axes) -> Array:
    """From any number of rows in white space: those that differ most, in order, and others to fill it."""
    from scipy.linalg import qr  # slow to import

    w = in_numbers_of(axes, w)
    lengths = np.linalg.norm(w, axis=1, keepdims=True)
    basis, triangle, pivots = qr((w / np.where(lengths > 0, lengths, 1)).conj().T, pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > LEAST_NEW)
    return np.vstack([w[np.sort(pivots[:rank])], basis[:, rank:].conj().T])


def _if_real(shape: tuple[int, int], rows: Array) -> Array | None:
    return rows if rows.shape == shape and rows.dtype == np.float64 else None


def in_numbers_of(axes: Axes, w: Array) -> Array:
    """Real for real data, and complex for complex."""
    if np.iscomplexobj(w) and not np.iscomplexobj(axes.mean):
        raise TypeError("w_init is complex, but X is real.")
    return w.astype(axes.mean.dtype)


def _check_is_no_mixing(w_init: Array, axes: Axes) -> None:
    """Whitening makes the columns of a mixing matrix orthogonal. It hardly ever does so to any other."""
    k, p = axes.matrix.shape
    if w_init.shape != (p, k):
        return
    if k == p:
        by_chance = min(NEARLY_ORTHOGONAL, ONE_IN_A_MILLION ** (2 / max(k * (k - 1), 1)))
        if not _obliqueness(axes.matrix @ w_init) < min(by_chance, _obliqueness(w_init) / 3):
            return
    raise ValueError(
        f"w_init looks like a mixing matrix of X, but must be a start of shape {(k, k)} in whitened space. "
        + CONTINUE
    )


def _obliqueness(matrix: Array) -> float:
    """The largest cosine between two columns."""
    columns = unit_rows(matrix.T)
    return np.abs(columns @ columns.conj().T - np.eye(len(columns))).max()
