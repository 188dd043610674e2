"""The number of components, by how many are reproducible (after Kairov and others, 2017)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from .._backends.opening import opened_real
from .._contrasts import Fun
from .._core import checks
from .._core.types import Algorithm, Array, Data, Seed, Sign
from .._prepare.preparing import prepare
from .._result.archive import Saveable
from .._result.report import warn
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from ._stability import Icasso, Stability

BYTES_PER_KEPT_LOADING = 32
"""Each count's result has two matrices, and its whitening two more."""


@dataclass(frozen=True, eq=False, repr=False)
class StabilityProfile(Saveable):
    """The answer of `stability_profile`.

    Attributes
    ----------
    stabilities : tuple of Stability
        One for each count, by rising count.
    """

    stabilities: tuple[Stability, ...]

    @property
    def counts(self) -> Array:
        """The numbers of components that were tried."""
        return np.array([each.result.n_components for each in self.stabilities])

    @property
    def n_reliable(self) -> Array:
        """For each count, how many components are `reliable`."""
        return np.array([each.reliable.sum() for each in self.stabilities])

    @property
    def best(self) -> Stability:
        """That of the lowest count at which the reliable components most outnumber the others."""
        return self.stabilities[np.argmax(2 * self.n_reliable - self.counts)]

    @property
    def n_components(self) -> int:
        """That count."""
        return self.best.result.n_components

    def __repr__(self) -> str:
        reliable = ", ".join(f"{n} of {count}" for n, count in zip(self.n_reliable, self.counts))
        return f"StabilityProfile(n_components={self.n_components}; reliable: {reliable})"


def stability_profile(
    X: Data,
    counts: Iterable[int],
    *,
    screen: bool = True,
    sign: Sign = "mixing",
    runs: int = 20,
    bootstrap: bool = True,
    algorithm: Algorithm = "symmetric",
    fun: Fun = "auto",
    tol: float = 1e-4,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> StabilityProfile:
    """Choose the number of components: run `stability` for several, on one whitening.

    Unlike `estimate_n_components`, it assumes nothing of the noise.

    Parameters
    ----------
    X : data of shape (n, p)
    counts : sequence of int
        The numbers of components to try, up to the rank.
    screen, sign, runs, bootstrap, algorithm, fun, tol, max_iter, rng, workers, memory, progress : optional
        As for `stability`. Rows are screened once, for the largest count.

    Returns
    -------
    StabilityProfile

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.laplace(size=(5000, 3)) @ rng.normal(size=(3, 10)) + 0.3 * rng.normal(size=(5000, 10))
    >>> stability_profile(X, range(2, 7), runs=10).n_components
    3
    """
    tried = (
        sorted({checks.count("Each count", count) for count in counts})
        if isinstance(counts, Iterable)
        else []
    )
    if not tried:
        raise ValueError(
            f"counts must be the numbers of components to try, such as range(5, 50, 5), not {counts!r}."
        )
    icasso = Icasso.of(X, runs, bootstrap, algorithm, fun, tol, max_iter, sign, rng)
    runtime = Runtime(workers, memory, progress)
    with opened_real(X, runtime) as recording:
        n_bytes = BYTES_PER_KEPT_LOADING * sum(tried) * recording.n_columns
        runtime.budget.reserve(n_bytes, f"Keeping {len(tried):,} results", "profile")
        whole = prepare(recording, tried[-1], screen, icasso.precision).without_samples()
        # The largest first, so that too little memory shows at once.
        found = [icasso.assess(replace(whole, axes=whole.axes.first(count)))[0] for count in reversed(tried)]
    profile = StabilityProfile(tuple(reversed(found)))
    if not profile.n_reliable.any():
        warn("No component is reliable at any of these counts. ICA needs non-Gaussian sources.")
    return profile
