"""Containers that name their columns: which they are, and how to give one of the same kind back."""

import sys
from typing import Any

import numpy as np

from .._core.labels import Labels, label_texts
from .._core.types import Array, Data
from . import tables
from .frames import frame_like
from .kinds import (
    is_dask_frame,
    is_data_array,
    is_frame,
    is_instance,
    is_one_sample,
    is_recordings,
    is_table,
    is_tensor,
)

CHANNEL, COMPONENT, ROW = "channel", "component", "_row"
"""The names of new dimensions, and of the column that stands in for an index."""


def column_names(X: Data) -> tuple[Any, ...] | None:
    """Those of the first that has any, in a list of recordings."""
    if type(X) is np.ndarray:
        return None
    if is_recordings(X):
        return next(filter(None, map(column_names, X)), None)
    if is_frame(X) or is_dask_frame(X):
        return tuple(X.columns)
    if is_data_array(X):
        return tuple(X[X.dims[-1]].to_index()) if X.ndim > 1 and X.dims[-1] in X.coords else None
    return tuple(tables.wrapped(X).columns) if is_table(X) else None


def column_dimension(X: Data) -> str | None:
    """What an xarray calls its columns; in a list, the first."""
    X = X[0] if is_recordings(X) else X
    return X.dims[-1] if is_data_array(X) and isinstance(X.dims[-1], str) else None


def data_array_values(array: Any) -> Any:
    """A NumPy or Dask array; or, if its values are still in a file, the array itself as a store."""
    is_at_hand = array.chunks or np.may_share_memory(array[:1].data, array[:1].data)
    return array.data if is_at_hand else array


def labelled_like(X: Data, values: Any, labels: Labels, dimension: str) -> Data:
    """`values` with X's rows; and with its columns, unless there are other `labels` for that `dimension`."""
    if is_frame(X) or is_dask_frame(X):
        return frame_like(X, values, labels)
    if is_table(X):
        return tables.table_like(X, values, labels)
    if not is_data_array(X):
        return values
    if labels is None:
        return type(X)(values, X.coords, X.dims, X.name, X.attrs)
    *rows, columns = X.dims
    kept = X.coords.to_dataset().drop_dims(columns, errors="ignore")
    while dimension in rows or dimension in kept.coords:  # a name cannot be there twice
        dimension += "_"
    return type(X)(values, kept.coords, (*rows, dimension)).assign_coords({dimension: _coordinate(labels)})


def by_channel(X: Data, values: Array, labels: list[str]) -> Data:
    """`values` with a row for each of X's columns, in X's kind of container."""
    if is_frame(X) or is_dask_frame(X):
        return sys.modules["pandas"].DataFrame(values, X.columns, labels)
    if is_table(X):
        return tables.table_like(X, values, labels, first={CHANNEL: label_texts(tables.wrapped(X).columns)})
    return labelled_like(X.T, values, labels, COMPONENT) if is_data_array(X) else values


def as_one_row(sample: Data) -> Data:
    """A vector, with its labels as those of the columns."""
    if is_instance(sample, "pandas", "Series"):
        return sample.infer_objects().to_frame().T
    if is_data_array(sample):
        return sample.expand_dims(ROW)
    return (sample if is_tensor(sample) else np.asanyarray(sample))[None, :]


def first_row(rows: Data) -> Data:
    return rows.iloc[0] if is_frame(rows) else rows[0, :]


def first_column(result: Data) -> Data:
    """As a vector of the same kind."""
    if is_recordings(result):
        return [first_column(part) for part in result]
    if is_one_sample(result):
        return result.item()
    names = None if is_data_array(result) else column_names(result)
    return result[:, 0] if names is None else result[names[0]]


def _coordinate(labels: Any) -> Array:
    """xarray would take a list of tuples for a matrix."""
    return sys.modules["pandas"].Index(list(labels), tupleize_cols=False).to_numpy()
