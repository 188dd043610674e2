"""SOBI (Belouchrani, Abed-Meraim, Cardoso and Moulines, 1997), also known as TDSEP."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._backends.opening import opened_real
from ..._core import checks
from ..._core.block import Block
from ..._core.request import Projected, Request
from ..._core.types import Array, Components, Data, Sign
from ..._prepare.preparing import prepare
from ..._result import ICAResult
from ..._result.report import Method, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.driver import Callback, Driver
from ..._solvers.solution import Solution
from .jacobi import diagonalize

SOBI = Method(
    "sobi",
    find_gaussian=lambda prepared, solution: solution.gaussian,  # that rows are alike is its very signal
    all_gaussian="No component can be told from white noise at these lags, so the rotation is arbitrary.",
)
BYTES_PER_SUM = 96
"""Merging two blocks' sums takes several copies of them."""


def sobi(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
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
    screen, sign, tol, max_iter, workers, memory, progress, callback : optional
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
    method = replace(SOBI, sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        request = Lagged(_checked_lags(lags, int(recording.lengths.max())), recording.seams)
        prepared = prepare(recording, n_components, screen).without_samples()
        n_bytes = BYTES_PER_SUM * request.answer_size(len(prepared.axes.matrix))
        runtime.budget.reserve(n_bytes, f"sobi with {len(request.lags):,} lags")
        sums = prepared.recording.reduce(Projected(prepared.axes.projection(), request))
        solution = _diagonalize_lags(sums, driver)
        return report(prepared, solution, driver.course, method)


def _checked_lags(lags: int | Iterable[int], longest: int) -> tuple[int, ...]:
    given = sorted(
        {checks.count("Each lag", lag) for lag in (lags if isinstance(lags, Iterable) else [lags])}
    )
    if not given or given[-1] >= longest:
        raise ValueError(f"lags must lie between 1 and {longest - 1:,}, within the longest recording.")
    return tuple(given if isinstance(lags, Iterable) else range(1, given[0] + 1))


def _diagonalize_lags(sums: "LaggedSums", driver: Driver) -> Solution:
    counts = np.maximum(sums.counts, 1)
    matrices = np.ascontiguousarray((sums.products.T + sums.products.transpose(1, 2, 0)) / (2 * counts))

    def significance(w: Array) -> Array:
        # For white noise this sum is chi-squared, with one degree of freedom per lag.
        return np.sqrt(counts @ matrices.diagonal() ** 2) - (len(counts) - 1) ** 0.5

    return diagonalize(matrices, significance, driver)


class _Stretch(NamedTuple):
    times: Array
    rows: Array

    def where(self, chosen: Array) -> "_Stretch":
        return _Stretch(self.times[chosen], self.rows[chosen])

    def then(self, later: "_Stretch") -> "_Stretch":
        return _Stretch(*map(np.concatenate, zip(self, later)))


class _Pairs(NamedTuple):
    products: Array
    counts: Array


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
        # The pairs across the seam are those within its two sides together, less those within each.
        both, left, right = map(self._within, (earlier.tail.then(later.head), earlier.tail, later.head))
        products = earlier.products + later.products + both.products - left.products - right.products
        counts = earlier.counts + later.counts + both.counts - left.counts - right.counts
        head, tail = self._ends(earlier.head.then(later.head), earlier.tail.then(later.tail))
        return LaggedSums(products, counts, head, tail)

    def answer_size(self, width: int) -> int:
        return len(self.lags) * width**2 + 2 * self.lags[-1] * width

    def _ends(self, start: _Stretch, end: _Stretch) -> tuple[_Stretch, _Stretch]:
        reach = self.lags[-1]
        return start.where(start.times < start.times[0] + reach), end.where(end.times > end.times[-1] - reach)

    def _within(self, stretch: _Stretch) -> _Pairs:
        """Gaps are filled with zeros, and long ones shortened to just past the longest lag."""
        places = np.cumsum(np.minimum(np.diff(stretch.times, prepend=stretch.times[0]), self.lags[-1] + 1))
        z = np.zeros((places[-1] + 1, stretch.rows.shape[1]))
        z[places] = stretch.rows
        present = np.zeros(len(z))
        present[places] = 1
        products = np.array([z[:-lag].T @ z[lag:] for lag in self.lags])
        return _Pairs(products, np.array([present[:-lag] @ present[lag:] for lag in self.lags]))
