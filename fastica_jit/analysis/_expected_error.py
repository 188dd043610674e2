"""Asymptotic variances of FastICA (Tichavsky, Koldovsky and Oja, 2006)."""

import numpy as np

from .. import _contrasts
from .._backends.output import check_columns
from .._backends.runtime import Memory
from .._fit import opened
from .._passes import Histogram, Projection
from .._prepare.spread import measure
from .._result import ICAResult
from .._solvers.blind_spots import CLEARLY
from .._solvers.scores import fit_scores
from .._types import Array, Data

CELLS = 4096


def expected_error(
    result: ICAResult,
    X: Data,
    *,
    fun: _contrasts.Fun | None = None,
    workers: int | None = None,
    memory: Memory = None,
) -> Array:
    """How much of each source is expected to have leaked into each other component.

    The prediction holds for independent sources and independent samples. Where neighbouring samples
    are correlated, as in EEG, there are fewer effective samples and the true error is larger.

    Parameters
    ----------
    result : ICAResult
        From `fastica` on real data.
    X : data of shape (n, p)
        The data that it was fitted on.
    fun : callable, optional
        The contrast, if it was your own.
    workers, memory : optional
        As for `fastica`.

    Returns
    -------
    ndarray of shape (k, k)
        Entry (i, j) is the root mean square amplitude of source j in component i. The diagonal is 0,
        and 0.71 means that a pair cannot be told apart.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(10_000, 2))
    >>> expected_error(fastica_jit.fastica(X), X).round(2)
    array([[0.  , 0.01],
           [0.01, 0.  ]])
    """
    algorithm, label, variant = [*result.method.removesuffix(" oblique").split(), "", ""][:3]
    if algorithm not in ("symmetric", "deflation") or np.iscomplexobj(result.mean):
        raise ValueError(f"expected_error is for fastica on real data, not for this {result.method!r} fit.")
    contrast = _contrasts.labelled(label) if fun is None else _contrasts.resolve(fun)
    if contrast is None:
        raise ValueError("The fit used a contrast of your own. Pass it as fun=.")
    identity = np.eye(result.n_components)
    with opened(X, workers, memory) as source:
        check_columns(source, len(result.mean), result.whitening.columns, "X")
        measure(source, diagonal=True)  # refuses NaN
        samples = (
            source.without(result.outliers)
            .centred()
            .pack(Projection(result.mean, result.unmixing, np.float32))
        )
        share = samples.reduce(Histogram(identity, CELLS)) / samples.n
        fitted = fit_scores(samples, identity).information if variant else np.zeros(len(identity))

    y = _contrasts.grid_points(np.arange(CELLS) + 0.5, CELLS)
    g, dg, _ = (term[:, 0] for term in contrast.terms(np, y[:, None]))
    bend = np.abs(share @ (dg - y * g)) + 1e-12
    noise = np.abs(share @ g**2 - (share @ g) ** 2 - (share @ (y * g)) ** 2 / (share @ y**2))
    if variant == "rescued":  # for the true score, both are the information
        bend, noise = np.where(fitted * noise > CLEARLY * bend**2, fitted, [bend, noise])

    if variant == "adaptive":
        fisher = 1 + fitted + 1e-12
        variance = fisher / (fisher * fisher[:, None] - 1)
    elif algorithm == "symmetric" or variant:
        variance = (noise[:, None] + noise + bend**2) / (bend[:, None] + bend) ** 2
    else:
        own, place = noise / bend**2, np.argsort(result.extraction_order)
        variance = np.where(place[:, None] < place, own[:, None], own + 1)
    variance = np.where(
        result.gaussian & result.gaussian[:, None], 0.5, np.minimum(variance / samples.n, 0.5)
    )
    return np.sqrt(variance) * (1 - identity)
