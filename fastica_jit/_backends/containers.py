"""From each kind of container to its values, and back. No optional package is imported to tell them apart."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import array_api_compat
import numpy as np

from .._core.types import Array, Data

Labels = Sequence[Any] | None

HOST_DEVICES = 1, 3
"""DLPack's codes for ordinary and for pinned memory."""
NUMBER_KINDS = "biufc"
BYTES_PER_CONVERTED_ENTRY = 24


@dataclass(frozen=True, eq=False)
class FrameStore:
    """A pandas frame whose columns are brought to one type a slice at a time."""

    frame: Any
    dtype: np.dtype[Any]
    has_missing: bool
    """Whether any column is of one of pandas' own types, which mark missing values otherwise than by NaN."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frame.shape

    def __getitem__(self, rows: slice) -> Array:
        missing = {"na_value": np.nan} if self.has_missing else {}
        return self.frame.iloc[rows].to_numpy(self.dtype, **missing)


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance, without importing the module: nothing can be of its types before it is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(X: Data) -> bool:
    return is_instance(X, "pandas", "DataFrame")


def is_dask_frame(X: Data) -> bool:
    return is_instance(X, "dask.dataframe", "DataFrame")


def is_dask_array(X: Data) -> bool:
    return is_instance(X, "dask.array", "Array")


def is_recordings(X: Data) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and len(getattr(X[0], "shape", ())) == 2


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_tensor(X: Any) -> bool:
    """An array of PyTorch, CuPy, JAX or another library of the array API, on any device."""
    return hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray)


def is_on_host(tensor: Any) -> bool:
    return tensor.__dlpack_device__()[0] in HOST_DEVICES


def has_float64(tensor: Any) -> bool:
    """Apple's GPUs have none, nor has JAX unless it is asked to."""
    return "float64" in array_api_compat.array_namespace(tensor).__array_namespace_info__().dtypes(
        device=tensor.device
    )


def column_names(X: Data) -> tuple[Any, ...] | None:
    return tuple(X.columns) if _is_labelled(X) else None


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
    names = column_names(parts[0])
    are_equally_long = len({each.shape[0] for each in values}) == 1
    for number, (part, each) in enumerate(zip(parts, values)):
        if each.shape[1] != width:
            raise ValueError(
                f"{name}[{number}] has {each.shape[1]:,} columns, but {name}[0] has {width:,}. "
                "Recordings must have the same channels, with samples as rows."
                + (" These seem to have their channels first: transpose each." if are_equally_long else "")
            )
        if names and column_names(part) and not part.columns.equals(parts[0].columns):
            raise ValueError(f"{name}[{number}] names or orders its columns differently from {name}[0].")
    return values


def like(X: Data, result: Any, labels: Labels) -> Data:
    """A `result` with a row for each of X's, in X's kind of container. Without `labels` it keeps X's."""
    if is_tensor(X) and isinstance(result, np.ndarray):
        return from_host(result, X)
    if not _is_labelled(X):
        return result
    pandas = sys.modules["pandas"]
    columns = X.columns if labels is None else pandas.Index(labels)
    if is_frame(X):
        return pandas.DataFrame(result, index=X.index, columns=columns, copy=False)
    partitions = tuple(X.map_partitions(len).compute())
    lazy = sys.modules["dask.array"].asarray(result).rechunk((partitions, -1))
    return sys.modules["dask.dataframe"].from_dask_array(lazy, columns=list(columns), index=X.index)


def to_host(tensor: Any) -> Array:
    """Its values in NumPy, without a copy if they are on the host. Types that NumPy lacks become float32."""
    xp = array_api_compat.array_namespace(tensor)
    if is_short_float(tensor):
        tensor = xp.astype(tensor, xp.float32)
    if array_api_compat.is_cupy_array(tensor):
        return tensor.get()
    if array_api_compat.is_torch_array(tensor):
        return tensor.numpy(force=True)
    return np.from_dlpack(tensor, device="cpu")


def from_host(array: Array, beside: Any) -> Any:
    """A NumPy array as a tensor of the kind and on the device of another."""
    return array_api_compat.array_namespace(beside).asarray(array, device=beside.device)


def tensor_eps(tensor: Any) -> float:
    """The relative rounding of its values."""
    xp = array_api_compat.array_namespace(tensor)
    is_inexact = xp.isdtype(tensor.dtype, ("real floating", "complex floating"))
    return float(xp.finfo(tensor.dtype).eps if is_inexact else np.finfo(np.float64).eps)


def check_shape(X: Any, name: str) -> None:
    if len(X.shape) != 2:
        advice = " For epochs, pass a list of 2-D arrays like that." if len(X.shape) == 3 else ""
        raise ValueError(
            f"{name} must be 2-D, with samples as rows and channels as columns, "
            f"but its shape is {tuple(X.shape)}.{advice}"
        )


def _is_labelled(X: Data) -> bool:
    return hasattr(X, "columns") and (is_frame(X) or is_dask_frame(X))


def _unwrapped(X: Data, name: str) -> Any:
    if isinstance(X, np.ndarray):
        return np.ma.MaskedArray(np.asarray(X.data), X.mask) if np.ma.isMA(X) else np.asarray(X)
    if is_sparse(X):
        return X
    if is_frame(X):
        return _frame_values(X, name)
    if is_dask_frame(X):
        return X.astype(_common_type(set(X.dtypes), X, name)).to_dask_array(lengths=True)
    if is_tensor(X):
        return _tensor_values(X)
    if is_instance(X, "xarray", "DataArray") and X.chunks:
        return X.data
    if isinstance(X, Iterator):
        raise TypeError(
            f"{name} is a one-shot iterator, but the data must be read several times. "
            "Pass a list of arrays, or write the blocks to a file and pass that."
        )
    if X is None or isinstance(X, str | os.PathLike | Mapping):
        raise TypeError(f"{name} must be an array or an open dataset, not {type(X).__name__}.")
    is_sliceable = hasattr(X, "shape") and hasattr(X, "__getitem__")
    return X if is_sliceable else _converted(X, name, None)


def _tensor_values(tensor: Any) -> Any:
    if array_api_compat.is_torch_array(tensor):
        tensor = tensor.detach().resolve_conj()
    return to_host(tensor) if is_on_host(tensor) and not is_short_float(tensor) else tensor


def is_short_float(tensor: Any) -> bool:
    """float16 or bfloat16."""
    return tensor_eps(tensor) > float(np.finfo(np.float32).eps)


def _frame_values(frame: Any, name: str) -> Array | FrameStore:
    """A view, if pandas keeps the values in one array."""
    dtypes = set(frame.dtypes)
    if np.dtype(object) in dtypes:
        frame = frame.infer_objects()
        dtypes = set(frame.dtypes)
    store = FrameStore(frame, _common_type(dtypes, frame, name), has_missing=not _are_numpy_types(dtypes))
    first = frame.iloc[:1]
    is_view = not store.has_missing and np.may_share_memory(first.to_numpy(), first.to_numpy())
    return frame.to_numpy() if is_view else store


def _common_type(dtypes: set[Any], frame: Any, name: str) -> np.dtype[Any]:
    if any(dtype.kind not in NUMBER_KINDS for dtype in dtypes):
        label, dtype = next(each for each in frame.dtypes.items() if each[1].kind not in NUMBER_KINDS)
        raise TypeError(
            f'Column "{label}" of {name} holds {dtype}, not numbers. Drop it or make it the index.'
        )
    return np.result_type(np.bool_, *dtypes) if _are_numpy_types(dtypes) else np.dtype(np.float64)


def _are_numpy_types(dtypes: set[Any]) -> bool:
    return all(isinstance(dtype, np.dtype) for dtype in dtypes)


def _converted(X: Any, name: str, dtype: type | None) -> Any:
    try:
        return np.asanyarray(X, dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} is not a rectangular array of numbers: {error}") from error
