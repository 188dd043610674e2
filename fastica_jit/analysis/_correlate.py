"""Which components follow a reference signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.mapping import check_columns
from .._backends.opening import opened_real
from .._core.block import Block
from .._core.moment_requests import Moments, MomentSums
from .._core.recording import Recording
from .._core.request import Projected, Projection, Request
from .._core.types import Array, Data
from .._prepare.preparing import find_outliers
from .._result import ICAResult
from .._result.archive import Saveable
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime

CONSTANT = 1e-7
"""A reference that varies by less than this share of its size varies only by rounding."""
REMOVED = 1e-4
"""A component with less spread has been removed from X. Its correlation would be that of rounding noise."""
STRONG, CLEAR, RATIO, STANDARD_ERRORS = 0.5, 0.2, 3, 4
"""The default threshold, as the docstring of `correlate` gives it."""
BYTES_PER_REFERENCE_VALUE = 32


@dataclass(frozen=True, eq=False)
class Scores(Saveable):
    """The answer of `correlate`.

    Attributes
    ----------
    scores : ndarray of shape (k,), or (k, r) for r references
        Each component's correlation with the reference.
    components : ndarray of int
        Those that stand out, strongest first: ready for `ICAResult.remove`.
    """

    scores: Array
    components: Array


@dataclass(frozen=True)
class _JointMoments(Request[MomentSums]):
    """Moments of the rows with the references beside them."""

    references: Array

    def evaluate(self, block: Block) -> MomentSums:
        rows = block.xp.concat([block.rows, block.put(self.references[block.index])], axis=1)
        return Moments().evaluate(block.holding(rows))


def correlate(
    result: ICAResult,
    X: Data,
    reference: Any,
    *,
    threshold: float | None = None,
    screen: bool = True,
    workers: int | None = None,
    memory: Memory = None,
) -> Scores:
    """Score the components against a reference signal, such as an EOG or ECG lead.

    Parameters
    ----------
    result : ICAResult
    X : data of shape (n, p)
    reference : array of shape (n,) or (n, r), or one column of X by name or number
        Filter it as X was filtered.
    threshold : float, optional
        The absolute correlation from which a component stands out. By default that is 0.5; or 0.2,
        if it is also three times the root mean square of the weaker ones and beyond chance. Unlike
        a z-score, this works with as few as two components.
    screen : bool
        Leave out the rows that a fit of as many components to X leaves out.
    workers, memory : optional
        As for `fastica`.

    Returns
    -------
    Scores

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> S = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> X = S @ [[3, 2, 1], [0, 1, 0], [0, 0, 0.5]]
    >>> correlate(fastica_jit.fastica(X), X, S[:, 0]).components
    array([0])
    """
    k = result.n_components
    if threshold is not None and not 0 < threshold <= 1:
        raise ValueError(f"threshold is an absolute correlation, between 0 and 1, not {threshold!r}.")
    with opened_real(X, Runtime(workers, memory, progress=None)) as recording:
        check_columns(recording, result.whitening.channels)
        request = _moments_with(reference, result, recording)
        sums = recording.without(find_outliers(recording, k, screen)).centred().reduce(request)
    covariance = sums.covariance
    spread = np.sqrt(np.abs(covariance.diagonal()))
    size = np.sqrt(sums.products.diagonal() / sums.n)
    if not (spread[k:] > CONSTANT * size[k:]).all():
        raise ValueError("The reference is constant, so nothing can correlate with it.")
    scores = covariance[:k, k:] / np.maximum(spread[:k, None], REMOVED) / spread[k:]
    chosen = np.any([_stand_out(size, sums.n, threshold) for size in np.abs(scores).T], axis=0)
    order = np.argsort(-np.abs(scores).max(axis=1))
    return Scores(scores if np.ndim(reference) == 2 else scores[:, 0], order[chosen[order]])


def _moments_with(reference: Any, result: ICAResult, recording: Recording) -> Request[MomentSums]:
    """Of the sources, and then the references."""
    if np.isscalar(reference):
        column = _column(recording, reference)
        selector = np.eye(1, recording.width, column) / result.whitening.scale[column]
        return Projected(Projection(result.mean, np.vstack([result.unmixing, selector])), Moments())
    recording.runtime.budget.reserve(BYTES_PER_REFERENCE_VALUE * np.size(reference), "Holding the reference")
    joint = _JointMoments(_standardized(reference, recording.n_rows))
    return Projected(Projection(result.mean, result.unmixing), joint)


def _column(recording: Recording, reference: Any) -> int:
    if recording.names and reference in recording.names:
        return recording.names.index(reference)
    if isinstance(reference, int | np.integer) and -recording.width <= reference < recording.width:
        return int(reference) % recording.width
    raise ValueError(f"reference={reference!r} is not a column of X.")


def _standardized(reference: Any, n_rows: int) -> Array:
    signals = np.ma.filled(np.ma.asarray(reference, np.float64), np.nan)
    if signals.ndim not in (1, 2) or len(signals) != n_rows:
        raise ValueError(
            f"reference must have one row for each of X's {n_rows:,}, not shape {signals.shape}."
        )
    signals = signals.reshape(n_rows, -1)
    is_finite = np.isfinite(signals).all(axis=1)
    if not is_finite.all():
        raise ValueError(f"reference holds NaN, infinity or a masked value at row {is_finite.argmin():,}.")
    signals = signals - np.median(signals, axis=0)
    return signals / np.maximum(np.abs(signals).max(axis=0), np.finfo(np.float64).tiny)


def _stand_out(size: Array, n: int, threshold: float | None) -> Array:
    if threshold is None:
        ordered = np.sort(size)
        weaker = np.sqrt(np.cumsum(ordered**2)[:-1] / np.arange(1, len(size)))
        chance = STANDARD_ERRORS / n**0.5
        clear = ordered[1:][ordered[1:] > np.maximum(RATIO * weaker, max(CLEAR, chance))]
        threshold = clear.min(initial=max(STRONG, chance))
    return size >= threshold
