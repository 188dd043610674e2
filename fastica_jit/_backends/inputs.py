"""Recognising and checking what the user passed. No optional package is imported to do so."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._types import Data
from .sparse import Densified


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance, without importing the module: nothing can be of its types before it is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(X: Data) -> bool:
    return is_instance(X, "pandas", "DataFrame")


def is_recordings(X: Data) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and len(getattr(X[0], "shape", ())) == 2


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_on_device(X: Any) -> bool:
    return hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray)


def checked_recordings(parts: Sequence[Any], name: str) -> list[Any]:
    stores = [checked(part, f"{name}[{number}]") for number, part in enumerate(parts)]
    is_transposed = len({part.shape[0] for part in parts}) == 1
    for number, part in enumerate(parts):
        if part.shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"{name}[{number}] has {part.shape[1]:,} columns, but {name}[0] has {parts[0].shape[1]:,}. "
                "Recordings must have the same channels, with samples as rows."
                + (" These seem to have their channels first: transpose each." if is_transposed else "")
            )
        if is_frame(part) and is_frame(parts[0]) and not part.columns.equals(parts[0].columns):
            raise ValueError(f"{name}[{number}] names or orders its columns differently from {name}[0].")
    return [Densified(part.tocsr()) if is_sparse(part) else part for part in stores]


def checked(X: Any, name: str) -> Any:
    """X as something two-dimensional and numeric that a back end can slice."""
    if isinstance(X, Iterator):
        raise TypeError(
            f"{name} is a one-shot iterator, but the data must be read several times. "
            "Pass a list of arrays, or write the blocks to a file and pass that."
        )
    if X is None or isinstance(X, str | os.PathLike | Mapping):
        raise TypeError(f"{name} must be an array or an open dataset, not {type(X).__name__}.")
    if is_frame(X):
        X = _frame_values(X, name)
    elif is_instance(X, "torch", "Tensor"):
        X = X.detach()
        if X.device.type == "cpu":
            X = (X.float() if X.is_floating_point() and X.element_size() < 4 else X).resolve_conj().numpy()
    elif is_instance(X, "xarray", "DataArray") and X.chunks:
        X = X.data
    elif isinstance(X, np.ndarray):
        X = np.ma.MaskedArray(np.asarray(X.data), X.mask) if np.ma.isMA(X) else np.asarray(X)
    elif not (hasattr(X, "shape") and (hasattr(X, "__getitem__") or is_sparse(X))):
        X = _converted(X, name, None)
    check_shape(X, name)
    if is_on_device(X):
        return X
    dtype = np.dtype(getattr(X, "dtype", np.float64))
    if dtype.kind == "O" and isinstance(X, np.ndarray):
        return _converted(X, name, np.float64)
    if dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, but its dtype is {dtype}.")
    return X


def _converted(X: Any, name: str, dtype: type | None) -> Any:
    try:
        return np.asanyarray(X, dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} is not a rectangular array of numbers: {error}") from error


def check_shape(X: Any, name: str) -> None:
    if len(X.shape) != 2:
        advice = " For epochs, pass a list of 2-D arrays like that." if len(X.shape) == 3 else ""
        raise ValueError(
            f"{name} must be 2-D, with samples as rows and channels as columns, "
            f"but its shape is {tuple(X.shape)}.{advice}"
        )


def _frame_values(frame: Any, name: str) -> Any:
    frame = frame.infer_objects() if (frame.dtypes == np.dtype(object)).any() else frame
    for label, dtype in frame.dtypes.items():
        if dtype.kind not in "biufc":
            raise TypeError(
                f'Column "{label}" of {name} holds {dtype}, not numbers. Drop it or make it the index.'
            )
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return frame.to_numpy(np.result_type(np.bool_, *set(frame.dtypes)))
    return frame.to_numpy(np.float64, na_value=np.nan)
