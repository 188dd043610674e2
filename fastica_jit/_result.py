"""What a fit returns."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from . import _archive, _checks
from ._backends.output import map_rows
from ._backends.runtime import Memory
from ._linalg import real_form, real_pairs
from ._passes import Block, Projection
from ._prepare.whitening import Axes
from ._types import Array, Data


@dataclass(frozen=True, eq=False, repr=False)
class Whitening(Axes):
    """A linear map to uncorrelated columns of unit variance.

    Attributes
    ----------
    mean : ndarray of shape (p,)
    matrix : ndarray of shape (k, p)
        White data is ``(X - mean) @ matrix.T``.
    inverse : ndarray of shape (p, k)
        The way back: ``Z @ inverse.T + mean``.
    variances : ndarray of shape (k,)
        The variance along each principal axis that was kept, largest first.
    rank : int
        The rank of the data, rounding noise left out.
    columns : tuple or None
        The column names, if the data was a frame.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 2, 3]
    >>> fastica_jit.whitening(X, 2)
    Whitening(3 columns to 2, rank 3)
    """

    columns: tuple[Any, ...] | None = None

    @classmethod
    def of(cls, axes: Axes, columns: tuple[Any, ...] | None) -> Self:
        if isinstance(axes, cls) and columns in (None, axes.columns):
            return axes
        return cls(**{field.name: getattr(axes, field.name) for field in fields(Axes)}, columns=columns)

    def transform(
        self, X: Data, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """Whiten rows.

        Parameters
        ----------
        X : data of shape (n, p)
        out : writable array or store of shape (n, k), optional
        workers, memory : optional
            As for `fastica`.

        Returns
        -------
        Z : data of shape (n, k)

        Examples
        --------
        >>> import fastica_jit, numpy as np
        >>> X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 2, 3]
        >>> fastica_jit.whitening(X).transform(X).var(axis=0).round(9)
        array([1., 1., 1.])
        """
        labels = self.columns, [f"white{i}" for i in range(len(self.matrix))]
        options: dict[str, Any] = {
            "workers": workers,
            "memory": memory,
            "is_complex": np.iscomplexobj(self.mean),
        }
        return map_rows(X, self.projection, self.matrix.shape[::-1], labels, out=out, **options)

    def __repr__(self) -> str:
        return f"Whitening({len(self.mean)} columns to {len(self.matrix)}, rank {self.rank})"


@dataclass(frozen=True, eq=False, repr=False)
class ICAResult:
    """A fitted decomposition into k components of p columns. It holds no sources, so it stays small.

    Attributes
    ----------
    unmixing : ndarray of shape (k, p)
        Sources are ``(X - mean) @ unmixing.T``, with unit variance.
    mixing : ndarray of shape (p, k)
        Each column is one source's pattern over the channels; its largest entry is positive.
    mean : ndarray of shape (p,)
    w : ndarray of shape (k, k)
        The unmixing in whitened space: ``unmixing = w @ whitening.matrix``.
    whitening : Whitening
    rank : int
    converged : bool
    n_iter : int
        Steps made. In deflation, those of the slowest component.
    n_passes : float
        Reads of the data, in fractions for subsamples.
    explained_variance_ratio : ndarray of shape (k,)
        Each component's share of the variance. Components are sorted by it, unless they follow an
        earlier result. The shares of correlated components overlap, so their sum can pass 1.
    gaussian : ndarray of bool, shape (k,)
        Components that the method cannot tell from Gaussian noise, be it white or slow. If there
        are several, they are an arbitrary basis of their subspace.
    outliers : ndarray of int
        Rows that the fit left out as gaps or glitches.
    history : ndarray
        The measure of convergence after each step.
    extraction_order : ndarray of int, shape (k,)
        The components in the solver's own order, which in deflation is that of extraction.
    method : str
        What produced the estimate, such as "symmetric logcosh(1.0)" or "jade".

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 2)) @ [[1, 0.5], [0.2, 2]]
    >>> result = fastica_jit.fastica(X)
    >>> result.converged, result.mixing.shape
    (True, (2, 2))
    """

    unmixing: Array
    mixing: Array
    mean: Array
    w: Array
    whitening: Whitening
    rank: int
    converged: bool
    n_iter: int
    n_passes: float
    explained_variance_ratio: Array
    gaussian: Array
    outliers: Array
    history: Array
    extraction_order: Array
    method: str

    def __init_subclass__(cls) -> None:
        _archive.register(cls)

    @property
    def n_components(self) -> int:
        return len(self.unmixing)

    @property
    def component_names(self) -> list[str]:
        """The column names of the sources in a frame."""
        return [f"ic{i}" for i in range(self.n_components)]

    def transform(
        self, X: Data, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """The sources of some rows.

        Parameters
        ----------
        X : data of shape (n, p)
            Anything that `fastica` accepts. The result is of the same kind, and float32 stays float32.
        out : writable array or store of shape (n, k), optional
            Written blockwise, so it may be on disk. It must not share storage with X.
        workers, memory : optional
            As for `fastica`.

        Returns
        -------
        S : data of shape (n, k)

        Examples
        --------
        >>> import fastica_jit, numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2)) @ [[1, 0.5], [0.2, 2]]
        >>> fastica_jit.fastica(X).transform(X).std(axis=0).round(6)
        array([1., 1.])
        """
        benign = self.whitening.amplification < 10
        build = functools.partial(Projection, real_pairs(self.mean), real_form(self.unmixing), benign=benign)
        labels = self.whitening.columns, self.component_names
        return self._map(X, build, self.mixing.shape, labels, out=out, workers=workers, memory=memory)

    def inverse_transform(
        self, S: Data, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """Mix sources back into channels: ``S @ mixing.T + mean``.

        Parameters
        ----------
        S : data of shape (n, k)
        out, workers, memory : optional
            As for `transform`.

        Returns
        -------
        X : data of shape (n, p)

        Examples
        --------
        >>> import fastica_jit, numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2)) @ [[1, 0.5], [0.2, 2]]
        >>> result = fastica_jit.fastica(X)
        >>> np.allclose(result.inverse_transform(result.transform(X)), X)
        True
        """
        mix = functools.partial(_mix, real_form(self.mixing), real_pairs(self.mean))
        labels = self.component_names, self.whitening.columns or range(len(self.mean))
        return self._map(
            S, lambda _: mix, self.unmixing.shape, labels, out=out, workers=workers, memory=memory, name="S"
        )

    def remove(
        self, X: Data, components: Any, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """X without some components. Whatever PCA left out is kept.

        So is `mean`. If X's own mean differs, the part of the difference that lies along these
        components is removed with them.

        Parameters
        ----------
        X : data of shape (n, p)
        components : int, sequence of int, or k booleans
        out, workers, memory : optional
            As for `transform`.

        Returns
        -------
        cleaned : data of shape (n, p)

        Examples
        --------
        >>> import fastica_jit, numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2)) @ [[1, 0.5], [0.2, 2]]
        >>> result = fastica_jit.fastica(X)
        >>> result.transform(result.remove(X, [0])).std(axis=0).round(6)
        array([0., 1.])
        """
        chosen, p = _checks.indices("components", components, self.n_components), len(self.mean)
        sources = Projection(real_pairs(self.mean), real_form(self.unmixing[chosen]))
        subtract = functools.partial(_subtract, sources, real_form(self.mixing[:, chosen]))
        labels = self.whitening.columns, None
        return self._map(X, lambda _: subtract, (p, p), labels, out=out, workers=workers, memory=memory)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a versioned ``.npz`` file without pickle, atomically.

        Parameters
        ----------
        path : path
            Used exactly as given; no suffix is added.

        Examples
        --------
        >>> import fastica_jit, numpy as np, tempfile
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fastica_jit.fastica(X).save(f"{folder}/fit.npz")
        """
        _archive.save(self, path)

    def _map(self, X: Data, build: Callable[[type], Any], shape: Any, labels: Any, **options: Any) -> Data:
        return map_rows(X, build, shape, labels, is_complex=np.iscomplexobj(self.mean), **options)

    def __repr__(self) -> str:
        facts = [f"{self.n_components} components of {len(self.mean)} columns"]
        facts += [f"rank {self.rank}"] * (self.rank < len(self.mean))
        facts += [f"{self.explained_variance_ratio.sum():.1%} of the variance"]
        facts += [f"{'converged' if self.converged else 'NOT converged'} in {self.n_iter} steps"]
        facts += [f"{self.n_passes:.1f} passes"]
        facts += [f"Gaussian: {listed(np.flatnonzero(self.gaussian))}"] * bool(self.gaussian.any())
        facts += [f"outlying rows: {listed(self.outliers)}"] * bool(len(self.outliers))
        return f"{type(self).__name__}({', '.join(facts)})"


_archive.register(Whitening)
_archive.register(ICAResult)


def listed(numbers: Array, most: int = 12) -> str:
    rest = f", and {len(numbers) - most} more" if len(numbers) > most else ""
    return f"[{', '.join(map(str, numbers[:most]))}{rest}]"


def _mix(mixing: Array, mean: Array, block: Block) -> Any:
    block = block.widened()
    return block.rows @ block.put(mixing).T + block.put(mean)


def _subtract(sources: Projection, mixing: Array, block: Block) -> Any:
    block = block.widened()
    return block.rows - sources(block) @ block.put(mixing).T


def load(path: str | os.PathLike[str]) -> ICAResult:
    """Read a result that `ICAResult.save` wrote.

    Parameters
    ----------
    path : path

    Returns
    -------
    ICAResult

    Raises
    ------
    ValueError
        If the file is damaged, is something else, or comes from a newer release.

    Examples
    --------
    >>> import fastica_jit, numpy as np, tempfile
    >>> X = np.random.default_rng(0).laplace(size=(5000, 2))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fastica_jit.fastica(X).save(f"{folder}/fit.npz")
    ...     load(f"{folder}/fit.npz").n_components
    2
    """
    result = _archive.load(path)
    shapes = [np.shape(getattr(result, name, ())) for name in ("unmixing", "mixing", "gaussian", "mean")]
    if len(shapes[0]) != 2 or not shapes[0] == shapes[1][::-1] == shapes[2] + shapes[3]:
        raise ValueError(f"{os.fspath(path)} is damaged: the shapes of its arrays do not agree.")
    return result
