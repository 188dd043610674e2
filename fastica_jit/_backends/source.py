"""What all back ends have in common."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._passes import Block, Recording
from .._types import Array, Data
from .runtime import Runtime

NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class RowMap:
    """A function of each row alone, such as `transform`."""

    function: Callable[[Block], Any]
    width: int
    dtype: np.dtype[Any]


class Source(Recording):
    """A recording that can also be mapped row by row."""

    names: tuple[Any, ...] | None = None
    omitted: Array = NO_ROWS
    seams: Array = NO_ROWS

    def __init__(self, shape: tuple[int, ...], dtype: Any, runtime: Runtime) -> None:
        self.n_rows, self.n_columns = map(int, shape)
        self.is_complex = np.dtype(dtype).kind == "c"
        self.width = self.n_columns * (2 if self.is_complex else 1)
        self.dtype = np.finfo(dtype).dtype if self.is_complex else np.dtype(dtype)
        self.runtime = runtime

    @abstractmethod
    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        """The mapped rows: in `out`, or else in the same kind of array as the input."""

    def without(self, index: Array) -> Self:
        other = copy.copy(self)
        other.omitted = index
        return other

    def _is_omitted(self, index: Array) -> Array:
        """For sorted row numbers. The cost does not grow with what is omitted elsewhere."""
        low, high = np.searchsorted(self.omitted, [index[0], index[-1] + 1]) if len(index) else (0, 0)
        return np.isin(index, self.omitted[low:high])

    def require(self, n_bytes: int, purpose: str) -> None:
        self.runtime.require(n_bytes, purpose)

    def column_name(self, column: int) -> str:
        column //= 2 if self.is_complex else 1
        return f"column {column:,}" + (f' ("{self.names[column]}")' if self.names else "")

    def new_output(self, mapping: RowMap) -> Array:
        """Room for the mapped rows, with each column contiguous."""
        n_bytes = self.n_rows * mapping.width * mapping.dtype.itemsize
        self.require(n_bytes, "Holding the result in memory (pass out= to write it to disk)")
        return np.empty((mapping.width, self.n_rows), mapping.dtype).T
