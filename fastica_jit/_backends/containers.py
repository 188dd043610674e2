"""From each kind of container to its values, and back."""

import os
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from .._core.checks import NUMBER_KINDS
from .._core.labels import Labels, label_texts
from .._core.types import Data
from .frames import dask_frame_values, frame_values
from .kinds import (
    is_dask_frame,
    is_data_array,
    is_frame,
    is_instance,
    is_recordings,
    is_sparse,
    is_table,
    is_tensor,
)
from .labelled import COMPONENT, column_names, data_array_values, labelled_like
from .tables import TableStore
from .tensors import from_host, tensor_values

BYTES_PER_CONVERTED_ENTRY = 24


def copy_size(X: Data) -> int:
    """The bytes that it takes to bring X into a form that can be sliced, if that needs a copy."""
    if isinstance(X, np.ndarray):
        return 8 * X.size if X.dtype.kind == "O" else 0
    if is_recordings(X):
        return sum(map(copy_size, X))
    if is_sparse(X):
        return 0 if X.format == "csr" else BYTES_PER_CONVERTED_ENTRY * X.nnz
    if isinstance(X, list | tuple):
        return 8 * sum(len(row) for row in X if isinstance(row, Sized))
    return 0


def values_of(X: Data, name: str) -> Any:
    """X as something two-dimensional and numeric that a back end can slice."""
    values = _unwrapped(X, name)
    check_shape(values, name)
    if is_tensor(values):
        return values
    dtype = np.dtype(getattr(values, "dtype", np.float64))
    if dtype.kind == "O" and isinstance(values, np.ndarray):
        return _converted(values, name, np.float64)
    if dtype.kind not in NUMBER_KINDS:
        raise TypeError(f"{name} must hold numbers, but its dtype is {dtype}.")
    return values


def values_of_each(parts: Sequence[Data], name: str) -> list[Any]:
    """The same for a list of recordings, which must have the same channels."""
    values = [values_of(part, f"{name}[{number}]") for number, part in enumerate(parts)]
    width = values[0].shape[1]
    names = column_names(parts)
    are_equally_long = len({each.shape[0] for each in values}) == 1
    for number, (part, each) in enumerate(zip(parts, values)):
        if each.shape[1] != width:
            raise ValueError(
                f"{name}[{number}] has {each.shape[1]:,} columns, but {name}[0] has {width:,}. "
                "Recordings must have the same channels, with samples as rows."
                + (" These seem to have their channels first: transpose each." if are_equally_long else "")
            )
        if names and label_texts(column_names(part) or names) != label_texts(names):
            raise ValueError(
                f"{name}[{number}] names or orders its columns differently from those before it."
            )
    return values


def like(X: Data, result: Any, labels: Labels, dimension: str = COMPONENT) -> Data:
    """A `result` with a row for each of X's, in X's kind of container."""
    if is_tensor(X) and isinstance(result, np.ndarray):
        return from_host(result, X)
    return labelled_like(X, result, labels, dimension)


def check_shape(X: Any, name: str) -> None:
    if len(X.shape) != 2:
        advice = " For epochs, pass a list of 2-D arrays like that." if len(X.shape) == 3 else ""
        raise ValueError(
            f"{name} must be 2-D, with samples as rows and channels as columns, "
            f"but its shape is {tuple(X.shape)}.{advice}"
        )


def _unwrapped(X: Data, name: str) -> Any:
    if isinstance(X, np.ndarray):
        return np.ma.MaskedArray(np.asarray(X.data), X.mask) if np.ma.isMA(X) else np.asarray(X)
    if is_sparse(X):
        return X
    if is_frame(X):
        return frame_values(X, name)
    if is_dask_frame(X):
        return dask_frame_values(X, name)
    if is_tensor(X):
        return tensor_values(X)
    if is_table(X):
        return TableStore.of(X, name)
    if is_data_array(X):
        return data_array_values(X) if X.ndim == 2 else X
    if is_instance(X, "anndata", "AnnData"):
        raise TypeError(f"{name} is an AnnData. Pass its .X, or one of its layers.")
    if isinstance(X, Iterator):
        raise TypeError(
            f"{name} is a one-shot iterator, but the data must be read several times. "
            "Pass a list of arrays, or write the blocks to a file and pass that."
        )
    if X is None or isinstance(X, str | os.PathLike | Mapping):
        raise TypeError(f"{name} must be an array or an open dataset, not {type(X).__name__}.")
    is_sliceable = hasattr(X, "shape") and hasattr(X, "__getitem__")
    return X if is_sliceable else _converted(X, name, None)


def _converted(X: Any, name: str, dtype: type | None) -> Any:
    try:
        return np.asanyarray(X, dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} is not a rectangular array of numbers: {error}") from error
