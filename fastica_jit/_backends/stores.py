"""Views that make other things look like a store: something that gives NumPy arrays for slices of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.recording import rounding_of
from .._core.types import Array, Data
from .containers import check_shape
from .kinds import is_dask_array, is_sparse, is_tensor
from .tensors import from_host, tensor_eps, to_host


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
    has_view = isinstance(store, np.ndarray) or is_dask_array(store)
    return store.T if has_view else Transposed(store)


@dataclass(frozen=True, eq=False)
class Transposed:
    """A channels-first store, seen with samples as rows."""

    store: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.store.shape)[::-1]

    @property
    def dtype(self) -> Any:
        return self.store.dtype

    @property
    def chunks(self) -> tuple[int, ...] | None:
        chunks = getattr(self.store, "chunks", None)
        return tuple(chunks)[::-1] if chunks else None

    def __getitem__(self, rows: slice) -> Array:
        return as_numpy(self.store[:, rows]).T

    def __setitem__(self, rows: slice, values: Array) -> None:
        self.store[:, rows] = values.T


@dataclass(frozen=True, eq=False)
class TensorStore:
    """A tensor that is copied to or from the host a slice at a time."""

    tensor: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def dtype(self) -> Any:
        return self[0:0].dtype

    def __getitem__(self, rows: slice) -> Array:
        return to_host(self.tensor[rows, :])

    def __setitem__(self, rows: slice, values: Any) -> None:
        self.tensor[rows, :] = values if is_tensor(values) else from_host(values, self.tensor)


def as_store(values: Any) -> Any:
    if is_sparse(values):
        return values.tocsr()
    return TensorStore(values) if is_tensor(values) else values


def as_numpy(piece: Any) -> Array:
    """A slice of any store, with its mask if it has one."""
    if is_dask_array(piece):
        piece = piece.compute()
    if is_tensor(piece):
        return to_host(piece)
    return piece.toarray() if is_sparse(piece) else np.asanyarray(piece)


def dtype_of(store: Any) -> np.dtype[Any]:
    return np.dtype(getattr(store, "dtype", np.float64))


def eps_of(store: Any) -> float:
    """The relative rounding of its values."""
    return tensor_eps(store.tensor) if isinstance(store, TensorStore) else rounding_of(dtype_of(store))


def chunk_rows(store: Any) -> int:
    """How many rows the store keeps together."""
    chunks = getattr(store, "chunks", None)
    return max(1, int(np.max(chunks[0]))) if isinstance(chunks, tuple) else 1  # Dask lists each chunk's
