"""Mapping rows for the user: checks on `out`, and results in the same kind of container as the input."""

import os
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._monitor import Monitor
from .._passes import Block
from .._types import Data
from .choose import open_source
from .inputs import is_frame, is_instance, is_recordings
from .memory import Rows
from .runtime import Memory, Runtime
from .source import RowMap, Source
from .storage import Transposed
from .threads import serial_blas

Labels = Sequence[Any] | None


def map_rows(
    X: Data,
    build: Callable[[type], Callable[[Block], Any]],
    shape: tuple[int, int],
    labels: tuple[Labels, Labels] = (None, None),
    *,
    out: Data = None,
    workers: int | None = None,
    memory: Memory = None,
    is_complex: bool = False,
    name: str = "X",
    is_binary: bool = False,
) -> Data:
    """Apply build(precision) to X's rows.

    `shape` is the number of columns taken and given, and `labels` their names, where known.
    """
    monitor = Monitor(progress=None)
    source = open_source(X, Runtime(workers, memory, monitor), name)
    check_columns(source, shape[0], labels[0], name)
    if source.is_complex != is_complex:
        fitted, given = ("complex", "real") if is_complex else ("real", "complex")
        raise TypeError(f"The fit was on {fitted} data, but {name} is {given}.")
    precision = np.float32 if source.dtype.kind == "f" and source.dtype.itemsize <= 4 else np.float64
    dtype = np.result_type(precision, np.complex64) if is_complex else np.dtype(precision)
    if is_binary and out is None and not np.ma.isMA(X):
        dtype = np.dtype(np.uint8)
    if out is not None:
        _check_out(X, out, (source.n_rows, shape[1]), dtype)
        if isinstance(source, Rows) and not isinstance(out, np.ndarray):
            source = open_source([X], source.runtime, name)  # as storage, which writes from one thread
    try:
        with serial_blas():
            result = source.apply(RowMap(build(precision), shape[1], dtype), _writable(out))
    finally:
        monitor.close()
    if out is not None:
        return out
    if is_recordings(X):
        return [_like(*pair, labels[1]) for pair in zip(X, np.split(result, source.seams))]
    return _like(X, result, labels[1])


def _writable(out: Data) -> Data:
    return _stores(out)[0] if is_instance(out, "torch", "Tensor") else out


def _like(X: Data, result: Any, labels: Labels) -> Data:
    if is_frame(X):
        columns = X.columns if labels is None and result.shape[1] == X.shape[1] else labels
        columns = sys.modules["pandas"].Index(list(columns)) if isinstance(columns, tuple) else columns
        return sys.modules["pandas"].DataFrame(result, index=X.index, columns=columns, copy=False)
    if is_instance(X, "torch", "Tensor") and isinstance(result, np.ndarray):
        return sys.modules["torch"].from_numpy(result)
    return result


def check_columns(source: Source, count: int, expected: Labels, name: str) -> None:
    if source.n_columns != count:
        advice = f" Rows must be samples: pass {name}.T." if source.n_rows == count else ""
        raise ValueError(f"{name} has {source.n_columns:,} columns, but {count:,} are expected.{advice}")
    if expected is None or source.names is None:
        return
    given, wanted = [str(label) for label in source.names], [str(label) for label in expected]
    is_unnamed = source.names == tuple(range(count)) and sorted(given) != sorted(wanted)
    if given != wanted and not is_unnamed:
        at = next(i for i in range(count) if given[i] != wanted[i])
        cause = "are in another order than" if sorted(given) == sorted(wanted) else "are not those"
        raise ValueError(
            f'The columns of {name} {cause} expected: column {at} is "{given[at]}", not "{wanted[at]}".'
        )


def _check_out(X: Data, out: Data, shape: tuple[int, int], dtype: np.dtype[Any]) -> None:
    if tuple(getattr(out, "shape", ())) != shape:
        raise ValueError(f"out must have shape {shape}, not {getattr(out, 'shape', None)}.")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only.")
    kind = "complex" if dtype.kind == "c" else "float"
    if kind not in str(getattr(out.dtype, "name", out.dtype)):
        raise TypeError(f"out has dtype {out.dtype}, which would lose part of the result. Use a {kind} type.")
    if is_instance(out, "dask.array", "Array"):
        raise TypeError(
            "out cannot be a Dask array. Leave it out to get a lazy result, or pass the store itself."
        )
    target = _stores(out)[0]
    for store in _stores(X):
        shared = (
            isinstance(store, np.ndarray)
            and isinstance(target, np.ndarray)
            and np.shares_memory(store, target)
        )
        if shared or _identity(store) == _identity(target):
            raise ValueError(
                "out shares its storage with the input, which writing would corrupt. Use another."
            )


def _stores(X: Data) -> list[Any]:
    """The arrays and files that X reads from."""
    if is_recordings(X):
        return [store for part in X for store in _stores(part)]
    if isinstance(X, Transposed):
        return [X.store]
    if is_instance(X, "dask.array", "Array"):
        leaves = (getattr(node, "value", node) for node in dict(X.dask).values())
        return [leaf for leaf in leaves if hasattr(leaf, "shape")]
    if is_frame(X):
        return [column.to_numpy() for _, column in X.items()]
    return [X.detach().numpy() if is_instance(X, "torch", "Tensor") and X.device.type == "cpu" else X]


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
        root = getattr(store.store, "root", None)
        return os.path.realpath(os.path.join(root, store.path)) if root else str(store.store_path)
    if is_instance(store, "torch", "Tensor"):
        return store.untyped_storage().data_ptr()
    return store.data.mem.ptr if is_instance(store, "cupy", "ndarray") else id(store)
