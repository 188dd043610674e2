"""SOBI (Belouchrani, Abed-Meraim, Cardoso and Moulines, 1997), also known as TDSEP."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _checks
from .._backends.runtime import Memory
from .._fit import opened, report
from .._monitor import Callback, Monitor
from .._passes import Block, Projected, Request
from .._prepare.stage import prepare
from .._prepare.whitening import Components
from .._result import ICAResult
from .._solvers.state import Solution
from .._types import Array, Data
from ._jacobi import diagonalize

ALL_WHITE = "No component can be told from white noise at these lags, so the rotation is arbitrary."


def sobi(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    lags: int | Iterable[int] = 12,
    tol: float = 1e-10,
    max_iter: int = 1000,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> ICAResult:
    """Separate sources by their different spectra. They may be Gaussian, but the rows must be in time order.

    Sources with the same autocorrelation at all the lags cannot be told apart. In the result,
    `gaussian` marks the components that look like white noise.

    Parameters
    ----------
    X : data of shape (n, p)
        In a list of recordings, no lag crosses from one into the next, and masked rows stay gaps.
    n_components : int, float or None
    lags : int or sequence of int
        In samples. A number means 1 up to that number. With a single lag, this is AMUSE.
    screen, tol, max_iter, workers, memory, progress, callback : optional
        As for `fastica`. A step is one sweep over all pairs.

    Returns
    -------
    ICAResult

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.sin(np.arange(2000)[:, None] * [0.1, 0.3, 0.7])
    >>> fastica_jit.amari_distance(sobi(X).unmixing, np.eye(3)) < 0.01
    True
    """
    tol, max_iter = _checks.stopping_rule(tol, max_iter)
    with opened(X, workers, memory, progress, callback) as source:
        longest = int(source.lengths.max())
        wanted = sorted(
            {_checks.count("Each lag", lag) for lag in (lags if isinstance(lags, Iterable) else [lags])}
        )
        if not wanted or wanted[-1] >= longest:
            raise ValueError(f"lags must lie between 1 and {longest - 1:,}, within the longest recording.")
        request = Lagged(
            tuple(wanted if isinstance(lags, Iterable) else range(1, wanted[0] + 1)), source.seams
        )
        prepared = prepare(source, n_components, screen)
        n_bytes = 64 * len(request.lags) * len(prepared.axes.matrix) ** 2
        source.require(n_bytes, f"sobi with {len(request.lags):,} lags")
        sums = prepared.recording.reduce(Projected(prepared.axes.projection(), request))
        solution = _diagonalize_lags(sums, tol, max_iter, source.runtime.monitor)
        return report(source, prepared, solution, "sobi", gaussian=solution.gaussian, hopeless=ALL_WHITE)


def _diagonalize_lags(sums: "LaggedSums", tol: float, max_iter: int, monitor: Monitor) -> Solution:
    counts = np.maximum(sums.counts, 1)
    matrices = np.ascontiguousarray((sums.products.T + sums.products.transpose(1, 2, 0)) / (2 * counts))

    def significance(w: Array) -> Array:
        # For white noise this sum is chi-squared, with one degree of freedom per lag.
        return np.sqrt(counts @ matrices.diagonal() ** 2) - (len(counts) - 1) ** 0.5

    return diagonalize(matrices, significance, tol, max_iter, monitor)


class _Stretch(NamedTuple):
    times: Array
    rows: Array

    def where(self, chosen: Array) -> "_Stretch":
        return _Stretch(self.times[chosen], self.rows[chosen])

    def then(self, later: "_Stretch") -> "_Stretch":
        return _Stretch(*map(np.concatenate, zip(self, later)))


class LaggedSums(NamedTuple):
    products: Array
    counts: Array
    head: _Stretch
    tail: _Stretch
    """The rows near each end, whose partners may lie in a neighbouring block."""


@dataclass(frozen=True)
class Lagged(Request[LaggedSums]):
    """Sums of z(t) z(t + lag)', and how many terms each has. `lags` is sorted."""

    lags: tuple[int, ...]
    seams: Array

    def evaluate(self, block: Block) -> LaggedSums:
        # Time jumps past the longest lag between recordings.
        times = block.index + self.lags[-1] * np.searchsorted(self.seams, block.index, side="right")
        whole = _Stretch(times, block.to_host(block.rows))
        return LaggedSums(*self._within(whole), *self._ends(whole, whole))

    def merge(self, earlier: LaggedSums, later: LaggedSums) -> LaggedSums:
        both, left, right = map(self._within, (earlier.tail.then(later.head), earlier.tail, later.head))
        products, counts = (earlier[i] + later[i] + both[i] - left[i] - right[i] for i in (0, 1))
        return LaggedSums(
            products, counts, *self._ends(earlier.head.then(later.head), earlier.tail.then(later.tail))
        )

    def _ends(self, start: _Stretch, end: _Stretch) -> tuple[_Stretch, _Stretch]:
        reach = self.lags[-1]
        return start.where(start.times < start.times[0] + reach), end.where(end.times > end.times[-1] - reach)

    def _within(self, stretch: _Stretch) -> tuple[Array, Array]:
        """Gaps are filled with zeros, and long ones shortened to just past the longest lag."""
        places = np.cumsum(np.minimum(np.diff(stretch.times, prepend=stretch.times[0]), self.lags[-1] + 1))
        z, present = np.zeros((places[-1] + 1, stretch.rows.shape[1])), np.zeros(places[-1] + 1)
        z[places], present[places] = stretch.rows, 1
        products = np.array([z[:-lag].T @ z[lag:] for lag in self.lags])
        return products, np.array([present[:-lag] @ present[lag:] for lag in self.lags])
