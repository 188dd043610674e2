"""What `fastica_batch` returns. Pickles name this module, so it stays where it is."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.labelled import COMPONENT, column_names, labelled_like
from .._backends.mapping import check_labels
from .._backends.problems import is_plain, naming_problem, problems_of
from .._core.contrast import Contrast
from .._core.fits import Fits
from .._core.labels import component_names
from .._core.recording import Recording
from .._core.types import Algorithm, Array, Data
from .._runtime.runtime import Runtime
from . import ICAResult, listed
from .archive import Saveable, storable
from .report import Method
from .stacked import ordinary_result_at, whitening_at

storable(Fits)


@dataclass(frozen=True, eq=False, repr=False)
class BatchResult(Saveable, Sequence[ICAResult]):
    """The fits of b problems with p columns. ``batch[i]`` is the `ICAResult` of problem i.

    k is the most components that any problem has. One of a lower rank has zeros for the rest, and one
    that is constant or wholly masked has rank 0.

    Attributes
    ----------
    unmixing : ndarray of shape (b, k, p)
    mixing : ndarray of shape (b, p, k)
    mean : ndarray of shape (b, p)
    rank, n_iter : ndarray of int, shape (b,)
    converged : ndarray of bool, shape (b,)
    gaussian : ndarray of bool, shape (b, k)

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> batch = fastica_jit.fastica_batch(np.random.default_rng(0).laplace(size=(5, 2000, 3)))
    >>> len(batch), batch.mixing.shape, batch[-1].converged
    (5, (5, 3, 3), True)
    """

    fits: Fits
    rank: Array
    converged: Array
    general: tuple[ICAResult, ...]
    """The results that have more to say than `fits` can hold."""
    general_at: Array
    """The problems that these are for, in rising order."""
    method: str
    algorithm: Algorithm | None
    fun: Contrast | None
    columns: tuple[Any, ...] | None = None
    dimension: str | None = None
    """The labels of a stack in an xarray, which all its problems have."""

    unmixing = property(operator.attrgetter("fits.unmixing"))
    mixing = property(operator.attrgetter("fits.mixing"))
    mean = property(operator.attrgetter("fits.mean"))
    n_iter = property(operator.attrgetter("fits.n_iter"))
    gaussian = property(operator.attrgetter("fits.gaussian"))

    def __len__(self) -> int:
        return len(self.rank)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"There is no problem {index}: the batch has {len(self):,}.")
        index %= len(self)
        place = self.general_at.searchsorted(index)
        if place < len(self.general) and self.general_at[place] == index:
            return self.general[place]
        whitening = whitening_at(self.fits, index, self.columns, self.dimension)
        return ordinary_result_at(self.fits, index, whitening, Method(self.method, self.algorithm, self.fun))

    def transform(self, X: Data) -> Any:
        """The sources of each problem's rows.

        Parameters
        ----------
        X : array of shape (b, n, p), or list of b arrays of shape (n_i, p)

        Returns
        -------
        S : array of shape (b, n, k), or list
            Of X's kind. float32 stays float32.

        Examples
        --------
        >>> import fastica_jit, numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(5, 2000, 3))
        >>> fastica_jit.fastica_batch(X, 2).transform(X).shape
        (5, 2000, 2)
        """
        problems = problems_of(X)
        if len(problems) != len(self):
            raise ValueError(f"X has {len(problems):,} problems, but the batch has {len(self):,}.")
        if isinstance(problems, list | tuple):
            return [self._sources_of(index, problems) for index in range(len(self))]
        _, n, p = problems.shape
        if names := column_names(X):
            check_labels(names, self[0].whitening.channels, "X")
        like = self._sources_of(0, problems)  # checks the columns, and shows the type
        sources: Any = np.zeros_like(like, shape=(len(self), n, self.unmixing.shape[1]), order="C")
        is_done = np.zeros(len(self), bool)
        if is_plain(problems, 3):
            for some in Runtime().batches(np.arange(len(self)), n * p):
                with np.errstate(all="ignore"):
                    sources[some] = (problems[some] - self.mean[some, None]) @ self.unmixing[some].mT
                is_done[some] = np.isfinite(sources[some]).all(axis=(1, 2))
        for index in np.flatnonzero(~is_done).tolist():  # these have a mask, or an error to be named
            own = self._sources_of(index, problems)
            sources[index, :, : own.shape[1]] = own
        return labelled_like(X, sources, component_names(sources.shape[2]), COMPONENT)

    def __repr__(self) -> str:
        _, k, p = self.unmixing.shape
        missed = np.flatnonzero(~self.converged)
        ending = f"NOT converged: {listed(missed)}" if len(missed) else "all converged"
        return f"BatchResult({len(self):,} problems, {k} components of {p} columns, {ending})"

    def _sources_of(self, index: int, problems: Any) -> Data:
        with naming_problem(index):
            return self[index].transform(problems[index])

    def _is_consistent(self) -> bool:
        return self.unmixing.shape == self.mixing.mT.shape and len(self.unmixing) == len(self.converged)


def joined(
    count: int,
    parts: list[tuple[Array, Fits]],
    results: dict[int, ICAResult],
    method: Method,
    like: Recording,
) -> BatchResult:
    """From stacked fits, each with the numbers of its problems, and the `results` that replace some."""
    parts = [(chunk, fits) for chunk, fits in parts if not all(index in results for index in chunk.tolist())]
    matrices = [fits.unmixing[0] for _, fits in parts] + [result.unmixing for result in results.values()]
    k, p = max(map(len, matrices)), matrices[0].shape[1]
    n_steps = max((fits.history.shape[1] for _, fits in parts), default=0)
    dtype = np.result_type(*{matrix.dtype for matrix in matrices})
    whole = Fits.of_zeros(count, k, p, n_steps, dtype)
    for chunk, fits in parts:
        for out, part in zip(whole, fits):
            place: Any = chunk, *map(slice, part.shape[1:])  # the histories differ in length
            out[place] = part

    rank, converged = np.full(count, p), np.ones(count, bool)
    for index, result in results.items():
        own = result.n_components
        for out in whole:
            out[index] = 0
        whole.unmixing[index, :own], whole.mixing[index, :, :own] = result.unmixing, result.mixing
        whole.mean[index], whole.gaussian[index, :own] = result.mean, result.gaussian
        whole.n_iter[index], rank[index], converged[index] = result.n_iter, result.rank, result.converged
    general_at = sorted(results)
    general = tuple(results[index] for index in general_at)
    description = method.name, method.algorithm, method.fun, like.names, like.dimension
    return BatchResult(whole, rank, converged, general, np.array(general_at, int), *description)
