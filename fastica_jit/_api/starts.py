"""The three kinds of `w_init`."""

from typing import Any

import numpy as np

from .._core import checks
from .._core.linalg import unit_rows
from .._core.types import Array
from .._prepare.axes import Axes
from .._result import ICAResult

CONTINUE = "To continue from an earlier fit, pass its result as w_init."
NEARLY_ORTHOGONAL = 0.1
"""A cosine that is above the sampling error of a few thousand rows."""
ONE_IN_A_MILLION = 1e-6
"""How often a random start may be taken for a mixing matrix."""


def checked_matrix(w_init: Any) -> Array:
    """As far as that can be done before the rank is known."""
    matrix = checks.matrix("w_init", w_init)
    if matrix.shape[0] == matrix.shape[1]:
        checks.independent_rows("w_init", matrix)
    return matrix


def random_start(generator: np.random.Generator, axes: Axes) -> Array:
    return axes.random_start(generator)


def matrix_start(w_init: Array, axes: Axes) -> Array:
    _check_is_no_mixing(w_init, axes)
    k, p = axes.matrix.shape
    if w_init.shape != (k, k):
        raise ValueError(
            f"w_init must have shape {(k, k)}, for {k} components in whitened space, not {w_init.shape}."
            + (f" It looks like an unmixing matrix. {CONTINUE}" if w_init.shape == (k, p) else "")
        )
    return in_numbers_of(axes, w_init)


def earlier_start(earlier: ICAResult, axes: Axes) -> Array:
    if earlier.unmixing.shape != axes.matrix.shape:
        raise ValueError(
            f"w_init has unmixing of shape {earlier.unmixing.shape}, but this fit needs {axes.matrix.shape}."
        )
    w = earlier.unmixing[earlier.extraction_order] @ axes.inverse
    checks.independent_rows("On this data, w_init", w)
    return in_numbers_of(axes, w)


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
