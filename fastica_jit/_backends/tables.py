"""Frames without an index, such as those of polars and Arrow, through narwhals."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw
import numpy as np

from .._core.labels import Labels, label_texts
from .._core.types import Array, Data
from .kinds import is_instance


@dataclass(frozen=True, eq=False)
class TableStore:
    """Its columns are brought to one type a slice at a time. Nulls become NaN."""

    table: Any
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, X: Data, name: str) -> Self:
        table = wrapped(X)
        for label, dtype in table.schema.items():
            if not (dtype.is_numeric() or dtype == nw.Boolean):
                raise TypeError(f'Column "{label}" of {name} holds {dtype}, not numbers. Drop it.')
        kinds = {str(dtype) for dtype in table.schema.dtypes()}
        is_short = kinds <= {"Float16", "Float32"}
        return cls(table, np.result_type(np.float16, *map(str.lower, kinds)) if is_short else np.dtype(float))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    def __getitem__(self, rows: slice) -> Array:
        columns = self.table[rows].select(nw.all().cast(nw.Float64 if self.dtype == float else nw.Float32))
        return np.array([column.to_numpy() for column in columns.iter_columns()], self.dtype).T


def wrapped(X: Data) -> Any:
    table = nw.from_native(
        nw.from_arrow(X, backend="pyarrow") if is_instance(X, "pyarrow", "RecordBatch") else X
    )
    if isinstance(table, nw.LazyFrame):
        raise TypeError("A lazy frame would be computed anew for each pass. Collect it first.")
    return table


def table_like(X: Data, values: Array, labels: Labels, first: dict[str, list[str]] | None = None) -> Data:
    """With X's column names unless there are other `labels`, and after the `first` columns."""
    table = wrapped(X)
    columns = dict(zip(table.columns if labels is None else label_texts(labels), values.T))
    if len(columns) < values.shape[1]:
        raise ValueError("The fit's columns repeat a name, which only a pandas frame can hold.")
    return nw.from_dict((first or {}) | columns, backend=table.implementation).to_native()
