"""Data frames of pandas and of Dask. Narwhals would refuse their repeated labels and complex columns."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.checks import NUMBER_KINDS
from .._core.labels import Labels
from .._core.types import Array
from .kinds import is_frame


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


def frame_values(frame: Any, name: str) -> Array | FrameStore:
    """A view, if pandas keeps the values in one array."""
    dtypes = set(frame.dtypes)
    if np.dtype(object) in dtypes:
        frame = frame.infer_objects()
        dtypes = set(frame.dtypes)
    store = FrameStore(frame, _common_type(dtypes, frame, name), has_missing=not _are_numpy_types(dtypes))
    first = frame.iloc[:1]
    is_view = not store.has_missing and np.may_share_memory(first.to_numpy(), first.to_numpy())
    return frame.to_numpy() if is_view else store


def dask_frame_values(frame: Any, name: str) -> Any:
    return frame.astype(_common_type(set(frame.dtypes), frame, name)).to_dask_array(lengths=True)


def frame_like(frame: Any, values: Any, labels: Labels) -> Any:
    """`values` with the frame's index; and with its columns, unless there are other `labels`."""
    pandas = sys.modules["pandas"]
    columns = frame.columns if labels is None else pandas.Index(labels)
    if is_frame(frame):
        return pandas.DataFrame(values, index=frame.index, columns=columns, copy=False)
    partitions = tuple(frame.map_partitions(len).compute())
    lazy = sys.modules["dask.array"].asarray(values).rechunk((partitions, -1))
    return sys.modules["dask.dataframe"].from_dask_array(lazy, columns=list(columns), index=frame.index)


def _common_type(dtypes: set[Any], frame: Any, name: str) -> np.dtype[Any]:
    if any(dtype.kind not in NUMBER_KINDS for dtype in dtypes):
        label, dtype = next(each for each in frame.dtypes.items() if each[1].kind not in NUMBER_KINDS)
        raise TypeError(
            f'Column "{label}" of {name} holds {dtype}, not numbers. Drop it or make it the index.'
        )
    return np.result_type(np.bool_, *dtypes) if _are_numpy_types(dtypes) else np.dtype(np.float64)


def _are_numpy_types(dtypes: set[Any]) -> bool:
    return all(isinstance(dtype, np.dtype) for dtype in dtypes)
