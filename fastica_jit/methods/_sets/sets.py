"""Several data sets of one shape: reading, checking and whitening them."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from ..._backends.containers import values_of
from ..._backends.problems import problems_of
from ..._backends.stores import as_numpy
from ..._core import checks
from ..._core.recording import rounding_of
from ..._core.types import Array, Data
from ..._runtime.runtime import SCRATCH_PER_NUMBER, Runtime

MOST_COMPONENTS, MOST_CHANNELS = 64, 1000
SPARE_AXES = 8
"""Principal axes beyond the components in which the sources are sought. A step's cost grows as the square."""
RANK_MARGIN = 10.0
ARITHMETIC_NOISE = 1e-14
"""Of a correlation in float64."""
BYTES_PER_LOADING = 160
"""For each entry of each set's axes: they, the result's matrices, and temporaries."""


class Sets:
    """The user's data, checked, and read a few sets at a time."""

    def __init__(self, X: Data, runtime: Runtime) -> None:
        self._sets, self.runtime = sets_of(X, "X"), runtime
        is_list = isinstance(self._sets, list)
        shapes = {each.shape for each in self._sets} if is_list else {self._sets.shape[1:]}
        if len(shapes) > 1 or len(min(shapes)) != 2:
            raise ValueError(f"All sets must have one shape (samples, channels), not {sorted(shapes)[:3]}.")
        n, p = shapes.pop()
        if not 0 < p < n:
            raise ValueError(f"X must be (sets, samples, channels), but has {n:,} samples of {p:,} channels.")
        checks.within_limit("iva", "channels", p, MOST_CHANNELS, "Reduce each set by PCA first.")
        self._kept = np.flatnonzero(~masked_rows(self._sets).any(axis=0))
        """A sample that is masked in one set is left out of all."""
        self._centres = self._gains = np.empty(0)
        if len(self._kept) <= p:
            raise ValueError(f"Only {len(self._kept):,} samples of X are masked in no set. That is too few.")
        self.shape = len(self._sets), len(self._kept), p
        n_bytes = BYTES_PER_LOADING * len(self._sets) * p * p + SCRATCH_PER_NUMBER * 2 * n * p
        runtime.budget.reserve(n_bytes, "Whitening the sets")
        dtypes = {each.dtype for each in self._sets} if is_list else {self._sets.dtype}
        self.is_complex = any(dtype.kind == "c" for dtype in dtypes)
        self.eps = max(map(rounding_of, dtypes))

    def batches(self) -> Iterator[tuple[int, Array]]:
        """The number of the first set, and the sets in double precision."""
        d, n, p = self.shape
        for some in self.runtime.batches(range(d), 2 * n * p):
            values = np.asarray(self._sets[some.start : some.stop])
            values = values if values.shape[1] == n else values[:, self._kept]
            values = values.astype(complex if self.is_complex else float, copy=False)
            check_finite(values, "X", some.start, self._kept)
            if len(self._gains):
                centres = self._centres[some.start : some.stop]
                values = centres + (values - centres) * self._gains[:, None]
            yield some.start, values

    def only(self, index: Array) -> Self:
        """Some of the samples."""
        some = copy.copy(self)
        some._kept, some.shape = self._kept[index], (self.shape[0], len(index), self.shape[2])
        some._gains = self._gains[index] if len(self._gains) else self._gains
        return some

    def turned_down(self, centres: Array, gains: Array) -> Self:
        """With each sample's distance from the `centres` (sets, 1, channels) multiplied by its gain."""
        other = copy.copy(self)
        other._centres, other._gains = centres, gains
        return other


def sets_of(X: Data, name: str) -> Any:
    """A 3-D array of numbers, or a list of 2-D ones. They may be masked."""
    sets = problems_of(X)
    if isinstance(sets, list | tuple):
        return [as_numpy(values_of(each, f"{name}[{number}]")[:]) for number, each in enumerate(sets)]
    if sets.dtype.kind not in checks.NUMBER_KINDS:
        raise TypeError(f"{name} must hold numbers, not {sets.dtype}.")
    return sets


def masked_rows(sets: Any) -> Array:
    """(sets, samples), or just one row if there is no mask."""
    if isinstance(sets, np.ndarray) and not np.ma.is_masked(sets):
        return np.zeros((1, sets.shape[1]), bool)
    return np.array([np.ma.getmaskarray(each).any(axis=1) for each in sets])


def check_finite(sets: Array, name: str, first_set: int, rows: Array) -> None:
    if not np.isfinite(sets).all():
        number, row, column = np.argwhere(~np.isfinite(sets))[0]
        where = f"row {rows[row]:,}, column {column}"
        raise ValueError(f"{name}[{first_set + number}] holds NaN or infinity at {where}.")


class SetAxes(NamedTuple):
    """For each set. Those beyond a set's rank are zero, and marked as missing."""

    mean: Array
    matrix: Array
    inverse: Array
    scale: Array
    is_missing: Array
    n_components: int

    def sources(self, sets: Sets, w: Array) -> Iterator[tuple[slice, Array]]:
        """The numbers of a few sets, and their white samples times w, as (sets, sources, samples)."""
        for first, some in sets.batches():
            span = slice(first, first + len(some))
            yield span, w[span] @ self.matrix[span] @ (some - self.mean[span, None]).mT

    def start(self) -> Array:
        """The sphered channels, which are alike in neighbouring frequency bins; or else the axes."""
        d, m, p = self.matrix.shape
        if m < p or self.is_missing.any():
            return np.tile(np.eye(m), (d, 1, 1))
        standardised = self.inverse / self.scale[..., None]
        return standardised / np.linalg.norm(standardised, axis=1, keepdims=True)


def check_memory(sets: Sets, n_components: int | None) -> None:
    """Before any reading."""
    d, n, p = sets.shape
    wanted = None if n_components is None else _check_count(checks.count("n_components", n_components))
    n_bytes = 4 * (1 + sets.is_complex) * d * n * min(p, (wanted or MOST_COMPONENTS) + SPARE_AXES)
    sets.runtime.budget.require(n_bytes, "Holding the samples")


def principal_axes(sets: Sets, n_components: int | None) -> SetAxes:
    """Of the standardised channels."""
    pieces = [_moments(some, sets.eps) for _, some in sets.batches()]
    mean, scale, correlation, noise = map(np.concatenate, zip(*pieces))
    values, vectors = (each[..., ::-1] for each in np.linalg.eigh(correlation))
    is_missing = values <= RANK_MARGIN * noise[:, None]
    rank = int((~is_missing).sum(axis=1).max())
    if not rank:
        raise ValueError("X is constant in every set.")
    checks.rank_suffices(n_components, rank, sets.shape[1])
    k = _check_count(n_components or rank)
    m = min(rank, k + SPARE_AXES)
    roots = np.sqrt(np.where(is_missing, 1, values))[:, None, :m]
    vectors = vectors[..., :m] * ~is_missing[:, None, :m]
    matrix = (vectors / roots / scale[..., None]).mT.conj()
    return SetAxes(mean, matrix, vectors * roots * scale[..., None], scale, is_missing[:, :m], k)


def _check_count(k: int) -> int:
    checks.within_limit("iva", "components", k, MOST_COMPONENTS, "Pass a smaller n_components.")
    return k


def _moments(sets: Array, eps: float) -> tuple[Array, Array, Array, Array]:
    """Means, standard deviations, correlations, and the variance that rounding may add to those."""
    _, n, p = sets.shape
    shifted = sets - sets[:, :1]  # so a constant column is exactly 0
    offset = shifted.mean(axis=1)
    shifted -= offset[:, None]
    peak = np.abs(shifted).max(axis=1)
    is_live = peak > 0
    peak[~is_live] = 1
    shifted /= peak[:, None]  # squares of the raw values may overflow
    products = shifted.mT @ shifted.conj() / n
    spread = np.where(is_live, np.sqrt(products.diagonal(axis1=1, axis2=2).real), 1)
    mean, scale = sets[:, 0] + offset, spread * peak
    rounding = eps**2 * (1 + (np.abs(mean) * is_live / scale) ** 2)
    noise = np.minimum(rounding.sum(axis=1), 1 / RANK_MARGIN**2) + p * ARITHMETIC_NOISE
    return mean, scale, products / spread[:, None] / spread[..., None], noise
