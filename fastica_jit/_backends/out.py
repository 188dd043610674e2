"""Checks on an `out` array or store: that it can hold the result, and that writing it spares the input."""

import os
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._core.types import Data
from . import tensors
from .kinds import (
    is_dask_array,
    is_dask_frame,
    is_data_array,
    is_frame,
    is_instance,
    is_recordings,
    is_table,
    is_tensor,
)
from .stores import TensorStore, Transposed
from .tables import wrapped
from .tensors import is_short_float, to_host

SINGLE = "float32", "complex64"
WIDER = "float64", "float128", "complex128", "complex256"


def check_out(out: Data, X: Data, shape: tuple[int, int], dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Returns the type in which to write a result of this `shape` and `dtype`."""
    if tuple(getattr(out, "shape", ())) != shape:
        raise ValueError(f"out must have shape {shape}, not {getattr(out, 'shape', None)}.")
    if is_dask_array(out):
        raise TypeError(
            "out cannot be a Dask array. Leave it out to get a lazy result, or pass the store itself."
        )
    if not hasattr(out, "dtype") or is_frame(out):
        raise TypeError(f"out cannot be a {type(out).__name__}. Pass an array, or leave it out.")
    kind, single = ("complex", np.complex64) if dtype.kind == "c" else ("float", np.float32)
    name = str(getattr(out.dtype, "name", out.dtype)).rpartition(".")[2]
    if not (name.startswith(kind) and name in SINGLE + WIDER):
        raise TypeError(
            f"out has dtype {out.dtype}, which would lose part of the result. Use {single.__name__} or wider."
        )
    (target,) = _stores(out)
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise ValueError("out is read-only.")
    if any(_overlap(store, target) for store in _stores(X)):
        raise ValueError("out shares its storage with the input, which writing would corrupt. Use another.")
    return np.dtype(single) if name in SINGLE else dtype


def writable(out: Data) -> Data:
    """Something that takes NumPy arrays for slices of its rows."""
    if not is_tensor(out):
        return out
    return to_host(out) if tensors.is_on_host(out) else TensorStore(out)


def _stores(X: Data) -> list[Any]:
    """The arrays and files that X reads from."""
    if is_recordings(X):
        return [store for part in X for store in _stores(part)]
    if isinstance(X, Transposed):
        return _stores(X.store)
    if is_data_array(X):
        return _stores(X.variable._data)  # `data` would load a lazy one
    if type(X).__module__.startswith("xarray.") and (inner := _inside(X)) is not None:
        return _stores(inner)
    if is_dask_array(X) or is_dask_frame(X):
        leaves = (getattr(node, "value", node) for node in dict(X.dask).values())
        return [store for leaf in leaves if hasattr(leaf, "shape") for store in _stores(leaf)]
    if is_frame(X):
        return [column.to_numpy() for _, column in X.items()]
    if is_table(X):
        return [column.to_numpy() for column in wrapped(X).head(1).iter_columns()]  # all might be a copy
    has_view = is_tensor(X) and tensors.is_on_host(X) and not is_short_float(X)
    return [to_host(X) if has_view else X]


def _inside(wrapper: Any) -> Any:
    """xarray reads a file through a chain of lazy wrappers, the last of which opens it."""
    return wrapper.get_array() if hasattr(wrapper, "get_array") else getattr(wrapper, "array", None)


def _overlap(store: Any, other: Any) -> bool:
    are_arrays = isinstance(store, np.ndarray) and isinstance(other, np.ndarray)
    return (are_arrays and np.shares_memory(store, other)) or _identity(store) == _identity(other)


def _identity(store: Any) -> Hashable:
    """Equal for two handles on the same data."""
    base = store
    while isinstance(base, np.ndarray) and not isinstance(base, np.memmap):
        base = base.base
    if isinstance(base, np.memmap) and base.filename and os.path.exists(base.filename):
        status = os.stat(base.filename)
        return status.st_dev, status.st_ino
    if is_instance(store, "h5py", "Dataset"):
        return store.id
    if is_instance(store, "zarr", "Array"):
        return _zarr_identity(store)
    if is_instance(store, "torch", "Tensor"):
        return store.untyped_storage().data_ptr()
    return store.data.mem.ptr if is_instance(store, "cupy", "ndarray") else id(store)


def _zarr_identity(array: Any) -> Hashable:
    """Zarr 3 calls a local store's folder `root`. Its other stores, and those of Zarr 2, have a `path`."""
    folder = getattr(array.store, "root", None) or getattr(array.store, "path", None)
    if folder:
        return os.path.realpath(os.path.join(str(folder).removeprefix("file://"), array.path))
    return str(getattr(array, "store_path", (id(array.store), array.path)))
