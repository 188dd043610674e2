"""What a fit returns. Pickles name this module, so these classes stay where they are."""

import functools
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, overload

import numpy as np

from .._backends.labelled import by_channel, column_names
from .._backends.mapping import Build, ColumnMap, Columns, check_columns, check_labels
from .._backends.opening import opened
from .._contrasts import BUILT_IN
from .._core import checks
from .._core.contrast import Contrast
from .._core.labels import component_names
from .._core.linalg import real_form, real_pairs
from .._core.recording import Recording
from .._core.request import Projection, Removal
from .._core.types import Algorithm, Array, Data
from .._prepare.axes import Axes
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .archive import Saveable, storable
from .version_1 import fields_of_version_2

BENIGN_FOR_SOURCES = 10
"""Up to this amplification, float32 sources lose at most a digit by being computed in float32."""


@dataclass(frozen=True, eq=False, repr=False)
class Whitening(Axes, Saveable):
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
    dimension : str or None
        The name of the columns' dimension, if it was an xarray.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 3)) * [1, 2, 3]
    >>> fastica_jit.whitening(X, 2)
    Whitening(3 columns to 2, rank 3)
    """

    columns: tuple[Any, ...] | None = None
    dimension: str | None = None

    @classmethod
    def of(cls, axes: Axes, recording: Recording) -> Self:
        """Under the recording's labels. One that has none leaves those of a reused whitening."""
        whitening = axes if isinstance(axes, cls) else cls(**vars(axes))
        names, dimension = recording.names or whitening.columns, recording.dimension or whitening.dimension
        is_alike = (names, dimension) == (whitening.columns, whitening.dimension)
        return whitening if is_alike else replace(whitening, columns=names, dimension=dimension)

    @property
    def channels(self) -> Columns:
        return Columns(len(self.mean), self.columns)

    @overload
    def transform(
        self, X: Array, out: Array | None = ..., *, workers: int | None = ..., memory: Memory = ...
    ) -> Array: ...
    @overload
    def transform(
        self, X: Data, out: Data = ..., *, workers: int | None = ..., memory: Memory = ...
    ) -> Data: ...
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
        white = Columns(len(self.matrix), [f"white{i}" for i in range(len(self.matrix))])
        return ColumnMap(self.projection, self.channels, white, np.iscomplexobj(self.mean))(
            X, out, workers, memory
        )

    def __repr__(self) -> str:
        return f"Whitening({len(self.mean)} columns to {len(self.matrix)}, rank {self.rank})"


@dataclass(frozen=True, eq=False, repr=False)
class ICAResult(Saveable):
    """A fitted decomposition into k components of p columns. It holds no sources, so it stays small.

    Attributes
    ----------
    unmixing : ndarray of shape (k, p)
        Sources are ``(X - mean) @ unmixing.T``, with unit variance.
    mixing : ndarray of shape (p, k)
        Each column is one source's pattern over the channels; by default its largest entry is positive.
    mean : ndarray of shape (p,)
    w : ndarray of shape (k, k), or (k, n_pca)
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
        earlier result. The shares of correlated components overlap, so their sum can miss or pass 1.
    gaussian : ndarray of bool, shape (k,)
        Components that neither the method, nor their skewness, peak or histogram, tells from Gaussian
        noise of the same spectrum. If there are several, they are an arbitrary basis of their subspace.
    outliers : ndarray of int
        Rows that the fit left out as gaps or glitches.
    history : ndarray
        The measure of convergence after each step.
    extraction_order : ndarray of int, shape (k,)
        The components in the solver's own order, which in deflation is that of extraction.
    method : str
        What produced the estimate, such as "symmetric logcosh(1.0)" or "jade". It is for people to read.
    algorithm : {"symmetric", "deflation"} or None
        None for methods other than `fastica`.
    fun : contrast or None
        The contrast of `fastica`, which can be passed to it again. None if it was your own.
    refinements : tuple of str
        What took over from that contrast: "rescued" or "adaptive" for fitted scores, and "oblique" for
        sources that share a peak.
    stopped_by : {"tolerance", "sampling_error", "max_iter", "callback", "interrupt", "unknown"}
        What ended the iteration. The first two count as converged; see `tol` in `fastica`.
        "interrupt" marks an estimate on the way, from Ctrl-C or a checkpoint.
        Only an unconverged result from version 0.1.0 does not know.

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
    _: KW_ONLY
    algorithm: Algorithm | None = None
    fun: Contrast | None = None
    refinements: tuple[str, ...] = ()
    stopped_by: str = "unknown"

    @property
    def n_components(self) -> int:
        return len(self.unmixing)

    @property
    def component_names(self) -> list[str]:
        """The column names of the sources in a frame."""
        return component_names(self.n_components)

    @overload
    def transform(
        self, X: Array, out: Array | None = ..., *, workers: int | None = ..., memory: Memory = ...
    ) -> Array: ...
    @overload
    def transform(
        self, X: Data, out: Data = ..., *, workers: int | None = ..., memory: Memory = ...
    ) -> Data: ...
    def transform(
        self, X: Data, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """The sources of some rows.

        Parameters
        ----------
        X : data of shape (n, p), or one sample of shape (p,)
            Anything that `fastica` accepts. The result is of the same kind, and float32 stays float32.
        out : writable array or store of shape (n, k), optional
            Written blockwise, so it may be on disk. It must not share storage with X.
        workers, memory : optional
            As for `fastica`.

        Returns
        -------
        S : data of shape (n, k), or (k,)

        Examples
        --------
        >>> import fastica_jit, numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2)) @ [[1, 0.5], [0.2, 2]]
        >>> fastica_jit.fastica(X).transform(X).std(axis=0).round(6)
        array([1., 1.])
        """
        benign = self.whitening.amplification < BENIGN_FOR_SOURCES
        unmix = functools.partial(Projection, real_pairs(self.mean), real_form(self.unmixing), benign=benign)
        return self._map(unmix, self.whitening.channels, self._sources)(X, out, workers, memory)

    @overload
    def inverse_transform(
        self, S: Array, out: Array | None = ..., *, workers: int | None = ..., memory: Memory = ...
    ) -> Array: ...
    @overload
    def inverse_transform(
        self, S: Data, out: Data = ..., *, workers: int | None = ..., memory: Memory = ...
    ) -> Data: ...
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
        mixing = real_form(self.mixing)
        mix = functools.partial(Projection, np.zeros(mixing.shape[1]), mixing, offset=real_pairs(self.mean))
        channels = Columns.of_channels(len(self.mean), self.whitening.columns, self.whitening.dimension)
        return self._map(mix, self._sources, channels)(S, out, workers, memory, name="S")

    @overload
    def remove(
        self,
        X: Array,
        components: Any,
        out: Array | None = ...,
        *,
        workers: int | None = ...,
        memory: Memory = ...,
    ) -> Array: ...
    @overload
    def remove(
        self, X: Data, components: Any, out: Data = ..., *, workers: int | None = ..., memory: Memory = ...
    ) -> Data: ...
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
        chosen = checks.indices("components", components, self.n_components)
        sources = Projection(real_pairs(self.mean), real_form(self.unmixing[chosen]))
        subtract = functools.partial(Removal, sources, real_form(self.mixing[:, chosen]))
        same = Columns(len(self.mean))
        return self._map(subtract, self.whitening.channels, same)(X, out, workers, memory)

    def patterns(self, like: Data) -> Data:
        """`mixing`, with the names of the channels and the components.

        Parameters
        ----------
        like : data of shape (n, p)
            Rows with the fit's columns. Only their labels and their kind are used.

        Returns
        -------
        data of shape (p, k)
            A frame of pandas with the channels as its index; one of polars or Arrow with a first column
            "channel"; or an xarray with the channels' coordinates. For other kinds, an array.

        Examples
        --------
        >>> import fastica_jit, numpy as np, pandas as pd
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2)) @ [[1, 0.5], [0.2, 2]]
        >>> frame = pd.DataFrame(X, columns=["left", "right"])
        >>> fastica_jit.fastica(frame).patterns(frame).idxmax().to_dict()
        {'ic0': 'right', 'ic1': 'left'}
        """
        if names := column_names(like):  # opening a frame may copy it
            check_labels(names, self.whitening.channels, "like")
        else:
            with opened(like, Runtime(), "like") as recording:
                check_columns(recording, self.whitening.channels, "like")
        return by_channel(like, self.mixing.copy(), self.component_names)

    def __repr__(self) -> str:
        facts = [f"{self.n_components} components of {len(self.mean)} columns"]
        if self.rank < len(self.mean):
            facts.append(f"rank {self.rank}")
        kept = self.whitening.shares(self.mixing @ self.w).sum()  # correlated sources' own shares overlap
        facts.append(f"{kept:.1%} of the variance")
        facts.append(f"{'converged' if self.converged else 'NOT converged'} in {self.n_iter} steps")
        facts.append(f"{self.n_passes:.1f} passes")
        if self.gaussian.any():
            facts.append(f"Gaussian: {listed(np.flatnonzero(self.gaussian))}")
        if len(self.outliers):
            facts.append(f"outlying rows: {listed(self.outliers)}")
        return f"{type(self).__name__}({', '.join(facts)})"

    @property
    def _sources(self) -> Columns:
        return Columns.of_sources(self.n_components)

    def _map(self, build: Build, taken: Columns, given: Columns) -> ColumnMap:
        return ColumnMap(build, taken, given, np.iscomplexobj(self.mean))

    @classmethod
    def _migrated(cls, state: dict[str, Any]) -> dict[str, Any]:
        if "stopped_by" in state:
            return state
        return state | fields_of_version_2(state["method"], state["converged"])

    def _is_consistent(self) -> bool:
        shape = np.shape(self.gaussian) + np.shape(self.mean)
        return len(shape) == 2 and shape == np.shape(self.unmixing) == np.shape(self.mixing)[::-1]


for _contrast in BUILT_IN:
    storable(_contrast)


def listed(numbers: Array, most: int = 12) -> str:
    rest = f", and {len(numbers) - most} more" if len(numbers) > most else ""
    return f"[{', '.join(map(str, numbers[:most]))}{rest}]"
