"""How many components the data holds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from .._api.plan import solver_for
from .._backends.opening import opened_real
from .._core import checks
from .._core.block import Block
from .._core.request import Request
from .._core.samples import Recombined
from .._core.types import Array, Data, Seed
from .._prepare.prepared import Prepared
from .._prepare.preparing import prepare_up_to
from .._result.archive import Saveable
from .._result.gaussian import are_noise, measure_significance
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._solvers.driver import Driver

TOL, MAX_ITER = 1e-6, 1000
ROWS_PER_SOURCE = 10
"""With fewer, ICA turns any noise into components that each single out a row."""
PARTS = 4
HIDDEN_BY_WHITENING = 2.5
"""Whitening evens the parts out, so that they show about so many rows per axis too many."""
FEWEST_COMPARED, MOST_COMPARED = 3, 64
"""Axes whose covariances are compared between the parts."""


@dataclass(frozen=True)
class Dimension(Saveable):
    """The answer of `estimate_n_components`.

    Attributes
    ----------
    n_components : int
        The signal dimension by Minka's Laplace estimate: the number to pass to `fastica`.
    mdl : int
        The same by minimum description length, which is more cautious.
    non_gaussian : int
        How many of the `n_components` ICA can tell from Gaussian noise.
    rank : int
    """

    n_components: int
    mdl: int
    non_gaussian: int
    rank: int


def estimate_n_components(
    X: Data, *, screen: bool = True, rng: Seed = 0, workers: int | None = None, memory: Memory = None
) -> Dimension:
    """Count the directions that stand above a floor of noise, and the non-Gaussian sources among them.

    Both estimates take the noise to be equally strong in all channels of one unit, and otherwise come
    out too high. Neighbouring rows that are alike, as smoothed voxels are, count as fewer.

    Parameters
    ----------
    X : data of shape (n, p)
    screen, rng, workers, memory : optional
        As for `fastica`.

    Returns
    -------
    Dimension

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.laplace(size=(5000, 3)) @ rng.normal(size=(3, 10)) + 0.3 * rng.normal(size=(5000, 10))
    >>> estimate_n_components(X)
    Dimension(n_components=3, mdl=3, non_gaussian=3, rank=10)
    """
    generator = checks.generator(rng)
    runtime = Runtime(workers, memory, progress=None)
    with opened_real(X, runtime) as recording:
        prepared = prepare_up_to(recording, recording.n_columns, screen)
        samples, axes = prepared.samples, prepared.axes
        rank = axes.rank
        spectrum = axes.shares(axes.inverse)
        n = max(_effective_rows(prepared, spectrum), recording.width)  # wide data: the two swap roles
        minka = _likeliest(_laplace(spectrum, n))
        mdl = _likeliest(_description_length(spectrum, n))
        if not minka and samples.n < ROWS_PER_SOURCE * rank:
            return Dimension(0, mdl, 0, rank)
        k = minka or rank  # a flat spectrum may be white sources
        leading = np.eye(k, rank)
        driver = Driver(TOL, MAX_ITER, progress=runtime.progress)
        solution = solver_for().solve(
            Recombined(samples, leading), axes.first(k).random_start(generator), driver
        )
        gaussian = are_noise(measure_significance(prepared, solution.w @ leading, solution.significance))
    non_gaussian = int(np.count_nonzero(~gaussian))
    return Dimension(minka or (rank if non_gaussian else 0), mdl, non_gaussian, rank)


def _effective_rows(prepared: Prepared, spectrum: Array) -> float:
    """How many independent rows would give the covariances of the noise as much sampling error.

    Over all rows, those between white axes are 0. How far they stray in each of a few long parts shows the
    error, however the rows that are alike are laid out (the method of batch means).
    """
    samples, rank = prepared.samples, len(spectrum)
    if rank < FEWEST_COMPARED or samples.n < PARTS * rank:
        return samples.n
    axes = np.arange(0, rank, -(-rank // MOST_COMPARED))
    products = Recombined(samples, np.eye(rank)[axes]).reduce(_ProductsByPart(prepared.recording.n_rows))
    inflations = np.sum(products**2, axis=0) / (samples.n * (1 - 1 / PARTS))

    def judged_from(first: int) -> float:
        first = min(np.searchsorted(axes, first).item(), len(axes) - FEWEST_COMPARED)
        pairs = np.triu_indices(len(axes) - first, 1)
        share = 1 / max(inflations[first:, first:][pairs].mean(), 1)
        return max(share * samples.n - (1 - share) * HIDDEN_BY_WHITENING * rank, rank)

    # The weakest axes are surely noise, but they are also its quickest directions.
    return judged_from(_likeliest(_description_length(spectrum, judged_from(rank // 2))))


@dataclass(frozen=True)
class _ProductsByPart(Request[Array]):
    """The sums of z z' over each of PARTS equal parts of `n_rows`."""

    n_rows: int

    def evaluate(self, block: Block) -> Array:
        bounds = np.searchsorted(block.index, self.n_rows * np.arange(1, PARTS) // PARTS)
        parts = np.split(block.to_host(block.rows).astype(np.float64), bounds)
        return np.array([part.T @ part for part in parts])

    def answer_size(self, width: int) -> int:
        return PARTS * width**2


def _likeliest(evidence: Array) -> int:
    """One last eigenvalue is no sign of a floor."""
    count = int(evidence.argmax())
    return len(evidence) if count == len(evidence) - 1 else count


def _log_likelihood(spectrum: Array, n: float) -> tuple[Array, Array]:
    """Of probabilistic PCA with k = 0, 1, ... components, and the noise variance of each."""
    rest = np.arange(len(spectrum), 0, -1)
    floor = np.cumsum(spectrum[::-1])[::-1] / rest
    return -n / 2 * (_before(np.log(spectrum)) + rest * np.log(floor)), floor


def _before(terms: Array) -> Array:
    """For each k, the sum of the first k terms."""
    return np.cumsum(terms) - terms


def _description_length(spectrum: Array, n: float) -> Array:
    """Wax and Kailath (1985), negated."""
    d = len(spectrum)
    k = np.arange(len(spectrum))
    return _log_likelihood(spectrum, n)[0] - (d * k - k * (k - 1) / 2) * np.log(n) / 2


def _laplace(spectrum: Array, n: float) -> Array:
    """Minka (2000)."""
    d = len(spectrum)
    k = np.arange(len(spectrum))
    likelihood, floor = _log_likelihood(spectrum, n)
    angles = d * k - k * (k + 1) / 2
    prior = _before(gammaln((d - k) / 2) - (d - k) / 2 * np.log(np.pi) - np.log(2))

    def log_gaps(larger: Array, smaller: Array) -> Array:
        """log(larger - smaller) above the diagonal. A tie would count as infinite evidence."""
        return np.triu(np.log(np.maximum(larger - smaller, larger * n**-0.5 / d)), 1)

    column = spectrum[:, None]
    log_hessian = (
        _before(log_gaps(column, spectrum).sum(axis=1))
        + _before(log_gaps(1 / spectrum, 1 / column).sum(axis=0))
        + (d - k) * log_gaps(1 / floor, 1 / column).sum(axis=0)
        + angles * np.log(n)
    )
    return prior + likelihood + (angles + k) / 2 * np.log(2 * np.pi) - log_hessian / 2 - k / 2 * np.log(n)
