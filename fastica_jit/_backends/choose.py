"""The type of X picks the back end."""

from typing import Any

import numpy as np

from .._types import Data
from .inputs import (
    check_shape,
    checked,
    checked_recordings,
    is_frame,
    is_instance,
    is_on_device,
    is_recordings,
    is_sparse,
)
from .memory import Rows
from .runtime import Runtime
from .source import Source
from .sparse import Densified, SparseRows
from .storage import Stored, Transposed


def transposed(store: Data) -> Data:
    """See a channels-first recording with samples as rows, without loading it.

    For stores that have no lazy ``.T`` of their own, such as HDF5 datasets and Zarr arrays.
    The view can be read by any function here, and written as ``out``.

    Parameters
    ----------
    store : sliceable of shape (n_features, n_samples)

    Returns
    -------
    view of shape (n_samples, n_features)

    Examples
    --------
    >>> import numpy as np
    >>> transposed(np.zeros((3, 1000))).shape
    (1000, 3)
    """
    check_shape(store, "store")
    has_view = isinstance(store, np.ndarray) or is_instance(store, "dask.array", "Array")
    return store.T if has_view else Transposed(store)


def open_source(X: Data, runtime: Runtime, name: str = "X") -> Source:
    """Check X's type and shape, and wrap it without copying."""
    names = tuple(X.columns) if is_frame(X) else None
    source: Source
    if is_recordings(X):
        source = Stored(checked_recordings(X, name), runtime)
        names = tuple(X[0].columns) if is_frame(X[0]) else None
    else:
        source = _back_end(checked(X, name), runtime)
    if not source.n_rows or not source.width:
        raise ValueError(f"{name} is empty: it has {source.n_rows:,} rows and {source.n_columns:,} columns.")
    source.names, runtime.monitor.n_rows = names, source.n_rows
    return source


def _back_end(X: Any, runtime: Runtime) -> Source:
    if isinstance(X, np.ndarray):
        return Rows(X, runtime)
    if is_sparse(X):
        return (
            Stored([Densified(X.tocsr())], runtime) if X.dtype.kind == "c" else SparseRows(X.tocsr(), runtime)
        )
    if is_instance(X, "dask.array", "Array"):
        from .cluster import Distributed

        return Distributed(X, runtime)
    if is_on_device(X):
        from .device import OnDevice

        return OnDevice(X, runtime)
    return Stored([X], runtime)
