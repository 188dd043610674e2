"""Which components follow a reference signal."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.output import check_columns
from .._backends.runtime import Memory
from .._backends.source import Source
from .._fit import opened
from .._passes import Block, Moments, MomentSums, Projected, Projection, Request
from .._prepare.stage import prepare_up_to
from .._result import ICAResult
from .._types import Array, Data


@dataclass(frozen=True, eq=False)
class Scores:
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
    with opened(X, workers, memory) as source:
        check_columns(source, len(result.mean), result.whitening.columns, "X")
        if np.isscalar(reference):
            column = _column(source, reference)
            selector = np.eye(1, source.width, column) / result.whitening.scale[column]
            request: Any = Projected(
                Projection(result.mean, np.vstack([result.unmixing, selector])), Moments()
            )
        else:
            joint = _JointMoments(_standardized(reference, source.n_rows))
            request = Projected(Projection(result.mean, result.unmixing), joint)
        sums = prepare_up_to(source, k, screen).recording.reduce(request)
    covariance = sums.products / sums.n - np.outer(sums.total, sums.total) / sums.n**2
    spread = np.sqrt(np.abs(covariance.diagonal()))
    if not (spread[k:] > 1e-7 * sums.peak[k:]).all():
        raise ValueError("The reference is constant, so nothing can correlate with it.")
    # A component that has been removed from X is rounding noise, whose correlation means nothing.
    scores = covariance[:k, k:] / np.maximum(spread[:k, None], 1e-4) / spread[k:]
    chosen = np.any([_stand_out(size, sums.n, threshold) for size in np.abs(scores).T], axis=0)
    order = np.argsort(-np.abs(scores).max(axis=1))
    return Scores(scores if np.ndim(reference) == 2 else scores[:, 0], order[chosen[order]])


def _column(source: Source, reference: Any) -> int:
    if source.names and reference in source.names:
        return source.names.index(reference)
    if isinstance(reference, int | np.integer) and -source.width <= reference < source.width:
        return int(reference) % source.width
    raise ValueError(f"reference={reference!r} is not a column of X.")


def _standardized(reference: Any, n_rows: int) -> Array:
    signals = np.ma.filled(np.ma.asarray(reference, np.float64), np.nan)
    if signals.ndim not in (1, 2) or len(signals) != n_rows:
        raise ValueError(
            f"reference must have one row for each of X's {n_rows:,}, not shape {signals.shape}."
        )
    signals = signals.reshape(n_rows, -1)
    if not (is_finite := np.isfinite(signals).all(axis=1)).all():
        raise ValueError(f"reference holds NaN, infinity or a masked value at row {is_finite.argmin():,}.")
    signals = signals - np.median(signals, axis=0)
    return signals / np.maximum(np.abs(signals).max(axis=0), np.finfo(np.float64).tiny)


def _stand_out(size: Array, n: int, threshold: float | None) -> Array:
    if threshold is None:
        ordered = np.sort(size)
        weaker = np.sqrt(np.cumsum(ordered**2)[:-1] / np.arange(1, len(size)))
        clear = ordered[1:][ordered[1:] > np.maximum(3 * weaker, max(0.2, 4 / n**0.5))]
        threshold = clear.min(initial=max(0.5, 4 / n**0.5))
    return size >= threshold
