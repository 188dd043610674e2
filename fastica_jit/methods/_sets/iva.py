"""Independent vector analysis (Kim, Eltoft and Lee, 2006; Hiroe, 2006)."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..._backends.labelled import column_dimension, labelled_like
from ..._backends.mapping import Columns, check_labels
from ..._backends.problems import names_of_each
from ..._core import checks
from ..._core.labels import Labels, component_names
from ..._core.linalg import leading_signs, one_in_each, phases, squared_lengths
from ..._core.types import Array, Data, Sign
from ..._result.archive import Saveable
from ..._result.report import warn
from ..._runtime.blas import serial_blas
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.densities import CHANCE_ERRORS
from ..._solvers.driver import Callback, Driver
from ..._solvers.subsamples import FEWEST_ROWS, GROWTH, ROWS_PER_COLUMN
from .auxiliary import DENSITIES, Density, SharedLoudness, auxiliary_steps
from .set_weights import weighed_samples
from .sets import SetAxes, Sets, check_finite, check_memory, masked_rows, principal_axes, sets_of
from .stack import LEAST_POWER, Stack

ROUGH_TOL, ROUGH_STEPS = 1e-4, 50
"""By then the sources are apart in each set, though perhaps in another order."""
SUBSAMPLE_TOL = 1e-2
"""Over the number of its samples: well within its own error."""
LEAST_GAIN = 1e-6
"""Of the loss per set. Less may be rounding."""
BYTES_PER_POOLED_VALUE = 64


@dataclass(frozen=True, eq=False, repr=False)
class IVAResult(Saveable):
    """The answer of `iva`: a decomposition of each of d sets, in which component j is the same source.

    Attributes
    ----------
    unmixing : ndarray of shape (d, k, p)
        The sources of set i are ``(X[i] - mean[i]) @ unmixing[i].T``, with unit variance. By default real
        ones correlate positively with those of the first set. A set of lower rank than k has weaker ones.
    mixing : ndarray of shape (d, p, k)
        Components are sorted by the variance that they explain, with each channel counting alike.
    mean : ndarray of shape (d, p)
    converged : bool
    n_iter : int
    history : ndarray
        The measure of convergence after each step.
    """

    unmixing: Array
    mixing: Array
    mean: Array
    converged: bool
    n_iter: int
    history: Array
    columns: tuple[tuple[Any, ...] | None, ...] | None = None
    """The column names of each set."""
    dimension: str | None = None

    def transform(self, X: Data) -> Data:
        """The sources (d, n, k) of any samples (d, n, p) of the same sets."""
        d, k, p = self.unmixing.shape
        values, is_masked = _matching(X, self.columns or [None] * d, p, "X")
        sources = (values - self.mean[:, None]) @ self.unmixing.mT
        return _like(X, sources, is_masked, Columns.of_sources(k))

    def inverse_transform(self, S: Data) -> Data:
        """Mix sources (d, n, k) back into channels (d, n, p)."""
        d, k, p = self.unmixing.shape
        values, is_masked = _matching(S, [component_names(k)] * d, k, "S")
        channels = values @ self.mixing.mT + self.mean[:, None]
        names = self.columns[0] if self.columns and len(set(self.columns)) == 1 else None
        return _like(S, channels, is_masked, Columns.of_channels(p, names, self.dimension))

    def __repr__(self) -> str:
        d, k, p = self.unmixing.shape
        state = "converged" if self.converged else "NOT converged"
        return f"IVAResult({k} components of {p} columns in {d} sets, {state} in {self.n_iter} steps)"


def iva(
    X: Data,
    n_components: int | None = None,
    *,
    model: str = "laplace",
    sign: Sign = "mixing",
    tol: float = 1e-8,
    max_iter: int = 1000,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> IVAResult:
    """ICA of several data sets at once, each with a mixing of its own, whose sources belong together.

    The sets may be subjects who saw the same film, or the frequency bins of a sound. What ties a source
    together is that it is loud at the same samples in all sets. So flat sources, and Gaussian ones of
    constant loudness, do not separate. For sound, `fastica_jit.audio.separate` does the whole job.

    Parameters
    ----------
    X : array of shape (d, n, p), or a list of d arrays of shape (n, p)
        Real or complex, with at most 1,000 channels. It is never changed. A sample that is masked in
        any set is left out of all. So are silences and dropouts, and rare bursts are turned down.
    n_components : int, optional
        At most 64; by default, the highest rank of any set. With fewer, the rest is taken for noise.
    model : {"laplace", "gauss"}
        A spherical Laplace density; or a Gaussian one whose variance changes from sample to sample,
        which is sharper with many sets, and overfits with only a few.
    sign : {"mixing", "skew"}
        "skew" makes the long tail of each real source positive, in each set by itself.
    tol : float
        As for `fastica`, on average over the sets.
    max_iter, workers, memory, progress, callback : optional
        As for `fastica`. The samples are held in memory, in single precision.

    Returns
    -------
    IVAResult

    Warns
    -----
    ConvergenceWarning
        If it has not converged, or no component's loudness varies beyond chance.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> S = rng.normal(size=(5, 4000, 2)) * rng.exponential(size=(4000, 2))
    >>> mixing = rng.normal(size=(5, 2, 2))
    >>> result = iva(S @ mixing.mT)
    >>> np.abs(result.unmixing @ mixing).argmax(axis=2).std(axis=0)  # the same order in all sets
    array([0., 0.])
    """
    checks.choice("model", model, DENSITIES)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    sets = Sets(X, runtime)
    checks.sign_suits(sign, sets.is_complex)
    check_memory(sets, n_components)
    runtime.progress.rows_per_pass = sets.shape[1]
    with serial_blas(), closing(runtime.progress):
        weighed = weighed_samples(sets)
        axes = principal_axes(weighed, n_components)
        n_bytes = BYTES_PER_POOLED_VALUE * sets.shape[1] * axes.matrix.shape[1]
        runtime.budget.reserve(n_bytes, "Comparing the sets", "order")
        w, converged = _solve(weighed, axes, DENSITIES[model], driver)
        unmixing, mixing, mean = _arranged(w, axes, sets, sign)
    if not converged and not driver.was_stopped:
        warn(f"IVA did not converge in {driver.n_iter} steps. Raise max_iter.")
    names = names_of_each(X)
    labels = names if any(names) else None, column_dimension(X)
    return IVAResult(unmixing, mixing, mean, converged, driver.n_iter, driver.course.history, *labels)


def _solve(sets: Sets, axes: SetAxes, density: Density, driver: Driver) -> tuple[Array, bool]:
    """The filters for the white sets, and whether they have converged. Most steps are made on subsamples."""

    def run(stack: Stack, start: Array, **options: Any) -> tuple[Array, bool]:
        if not driver.may_go_on:
            return start, False
        w = stack.spread(start)
        steps = auxiliary_steps(stack, SharedLoudness(stack, density), w, bool(driver.callback))
        solution = driver.run(steps, **options)
        return stack.gather(w), not solution.unsettled.any()

    subsamples = _subsamples(sets, axes.matrix.shape[1])
    for subsample in subsamples:
        stack = _white_stack(subsample, axes)
        if (
            subsample is subsamples[0]
        ):  # all axes at first: with fewer, each set might settle on other sources
            w, _ = run(stack, axes.start(), tol=max(ROUGH_TOL, driver.tol), most_steps=ROUGH_STEPS)
            w, powers = _in_one_order(w, subsample, axes, density)
            clearest = np.argsort(density.energy(powers).mean(axis=0))[: axes.n_components]
            w = w[:, np.sort(clearest)]
        tol = driver.tol if subsample is sets else max(driver.tol, SUBSAMPLE_TOL / stack.n_samples)
        most_steps = driver.max_iter if subsample is sets else driver.max_iter // 4
        while True:
            found, is_settled = run(stack, w, tol=tol, most_steps=most_steps)
            w, powers = _in_one_order(found, subsample, axes, density) if is_settled else (found, powers)
            if w is found:
                break
        del stack  # the budget has room for one
    n_squares = sets.shape[0] * (1 + sets.is_complex)
    if is_settled and w.shape[2] > 1 and _are_steady(powers, n_squares):
        warn("No component's loudness varies more than Gaussian noise's, so IVA cannot separate them.")
    return w, is_settled


def _subsamples(sets: Sets, n_axes: int) -> list[Sets]:
    """Growing subsamples, and then all samples."""
    subsamples, n = [sets], sets.shape[1]
    while n // GROWTH ** len(subsamples) >= max(FEWEST_ROWS, ROWS_PER_COLUMN * n_axes):
        subsamples.insert(0, sets.only(one_in_each(GROWTH ** len(subsamples), n)))
    return subsamples


def _white_stack(sets: Sets, axes: SetAxes) -> Stack:
    d, m, _ = axes.matrix.shape
    stack = Stack((d, sets.shape[1], m), sets.is_complex, sets.runtime)
    for span, white in axes.sources(sets, np.eye(m)[None].repeat(d, axis=0)):
        stack.fill(white.mT, span.start)
    stack.set_floor(axes.is_missing[..., None] * np.eye(m))
    return stack


def _are_steady(powers: Array, n_squares: int) -> bool:
    """Whether all columns vary as little as the mean of so many squared Gaussians, which is chi-squared."""
    excess = powers.var(axis=0) / powers.mean(axis=0) ** 2 * n_squares / 2 - 1
    standard_error = np.sqrt((2 + 4 / n_squares) / len(powers))
    return bool(excess.max() < CHANCE_ERRORS * standard_error)


def _in_one_order(w: Array, sets: Sets, axes: SetAxes, density: Density) -> tuple[Array, Array]:
    """w with each set's rows paired to those before by loudness, if that lowers the loss; else w itself.

    Steps cannot swap two sources that are apart already. Also gives their mean powers over the sets.
    """
    orders = np.empty(w.shape[:2], int)
    loudness, powers, paired_powers = np.zeros((3, w.shape[1], sets.shape[1]))
    for span, sources in axes.sources(sets, w):
        for order, sizes in zip(orders[span], np.abs(sources)):
            squares = sizes**2
            sizes -= sizes.mean(axis=1, keepdims=True)
            order[:] = linear_sum_assignment(loudness @ sizes.T, maximize=True)[1]
            powers += squares
            for row, paired in enumerate(order):
                loudness[row] += sizes[paired]
                paired_powers[row] += squares[paired]
    before, after = (each.T / len(w) + LEAST_POWER for each in (powers, paired_powers))
    gain = (density.energy(before) - density.energy(after)).sum() / sets.shape[1]
    return (np.take_along_axis(w, orders[..., None], axis=1), after) if gain > LEAST_GAIN else (w, before)


def _arranged(w: Array, axes: SetAxes, sets: Sets, sign: Sign) -> tuple[Array, Array, Array]:
    """The unmixing, the mixing and the mean. Scales, order and signs go by all samples, at full weight."""
    unmixing, mixing, mean = w @ axes.matrix, axes.inverse @ np.linalg.pinv(w), axes.mean.copy()
    variances = squared_lengths(w * axes.is_missing[:, None])
    leanings = np.ones(variances.shape)
    for number, some in sets.batches():
        span = slice(number, number + len(some))
        centred = some - axes.mean[span, None]
        offsets = np.ones(sets.shape[1]) @ centred / sets.shape[1]
        sources = unmixing[span] @ centred.mT - unmixing[span] @ offsets[..., None]
        if not number:
            first = sources[0]
        mean[span] += offsets
        variances[span] += np.vecdot(sources, sources).real / sets.shape[1]
        if not sets.is_complex:
            leanings[span] = np.vecdot(sources, sources**2 if sign == "skew" else first)
    deviations = np.sqrt(variances)
    unmixing, mixing = unmixing / deviations[..., None], mixing * deviations[:, None]
    d, p, k = mixing.shape
    signs = leading_signs(mixing.transpose(1, 0, 2).reshape(p, d * k)).reshape(d, k)
    if not sets.is_complex:
        signs = phases(leanings) * (1 if sign == "skew" else signs[0])
    order = np.argsort(-(np.abs(mixing / axes.scale[..., None]) ** 2).sum(axis=(0, 1)), kind="stable")
    return (unmixing * signs.conj()[..., None])[:, order], (mixing * signs[:, None])[..., order], mean


def _matching(X: Data, names: Sequence[Labels], width: int, name: str) -> tuple[Array, Array]:
    """The values of as many sets as there are `names` for, and which of their rows are masked."""
    sets = sets_of(X, name)
    shapes = {each.shape for each in sets}
    if len(sets) != len(names) or len(shapes) > 1 or min(shapes)[1] != width:
        shape = (len(sets), *max(shapes))
        raise ValueError(f"{name} must have the shape ({len(names)}, samples, {width}), not {shape}.")
    for number, (own, expected) in enumerate(zip(names_of_each(X), names)):
        if own:
            check_labels(own, Columns(width, expected), f"{name}[{number}]")
    values, is_masked = np.asarray(sets), masked_rows(sets)
    if is_masked.any():
        values = np.where(is_masked[..., None], 0, values)
    check_finite(values, name, 0, np.arange(values.shape[1]))
    return values, is_masked


def _like(X: Data, values: Array, is_masked: Array, given: Columns) -> Data:
    if is_masked.any():
        return np.ma.array(values, mask=np.broadcast_to(is_masked[..., None], values.shape).copy())
    return labelled_like(X, values, given.labels, given.dimension)
