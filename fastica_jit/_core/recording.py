"""The data as the user holds it."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._runtime.runtime import Runtime
from .block import Block
from .linalg import are_among
from .request import Projection, Request
from .samples import Samples
from .types import Array, Data

NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class RowMap:
    """A function of each row alone, such as `transform`."""

    function: Callable[[Block], Any]
    width: int
    dtype: np.dtype[Any]
    height: int = 0
    """How many numbers it derives from each row on the way, if that is more than its width."""


class Recording(ABC):
    """The user's rows, wherever they are. Each back end has a subclass."""

    names: tuple[Any, ...] | None = None
    """Of the columns, if they have any."""
    dimension: str | None = None
    """Of the columns too, in an xarray."""
    omitted: Array = NO_ROWS
    seams: Array = NO_ROWS
    """In a list of recordings, the first row of each after the first."""
    is_sparse = False
    has_one_unit = False
    """Whether the caller vouches for that, and so wants an ordinary PCA."""

    def __init__(self, shape: tuple[int, ...], dtype: Any, runtime: Runtime) -> None:
        self.n_rows, self.n_columns = map(int, shape)
        """Masked and omitted rows included."""
        self.is_complex = np.dtype(dtype).kind == "c"
        self.width = self.n_columns * (2 if self.is_complex else 1)
        """Real numbers per row: requests see each complex column as a pair of real ones."""
        self.dtype = np.finfo(dtype).dtype if self.is_complex else np.dtype(dtype)
        self.runtime = runtime

    @abstractmethod
    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        """Make one pass over the rows that are neither masked nor omitted. None if there are none."""

    @abstractmethod
    def take(self, index: Array) -> Array:
        """Those of the rows at the sorted `index` that are neither masked nor omitted."""

    @abstractmethod
    def pack(self, projection: Projection) -> Samples:
        """The projected rows: kept if they fit in memory, and computed anew in each pass if not."""

    @abstractmethod
    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        """The mapped rows: in `out`, or else in the same kind of array as the input."""

    def take_stretch(self, start: int, stop: int) -> Array:
        """`take` for consecutive rows. It may be a view of the user's array."""
        return self.take(np.arange(start, stop))

    def take_all(self) -> Array:
        return self.take_stretch(0, self.n_rows)

    def without(self, index: Array) -> Self:
        """The same recording with exactly the rows at the sorted `index` omitted."""
        if not len(index) and not len(self.omitted):
            return self
        other = copy.copy(self)
        other.omitted = index
        return other

    def centred(self) -> Recording:
        """The same, with each recording of a list moved to the mean of them all."""
        return self

    def as_stored(self) -> Recording:
        """The same, with that undone."""
        return self

    @property
    def eps(self) -> float:
        """The relative rounding of the type in which the values are stored, which NumPy may not have."""
        return rounding_of(self.dtype)

    @property
    def float_type(self) -> type:
        """In which its rows are handed on: float32 for floats that are no wider, and otherwise float64."""
        is_single = self.dtype.kind == "f" and self.dtype.itemsize <= 4
        return np.float32 if is_single else np.float64

    @property
    def lengths(self) -> Array:
        """The rows of each recording in a list."""
        return np.diff(self.seams, prepend=0, append=self.n_rows)

    def column_name(self, column: int) -> str:
        """A real column, as an error message should name it."""
        column //= 2 if self.is_complex else 1
        return f"column {column:,}" + (f' ("{self.names[column]}")' if self.names else "")

    def non_finite_error(self, row: int, values: Array) -> ValueError:
        column = int(np.argmin(np.isfinite(values)))
        what = "NaN" if np.isnan(values[column]) else "infinity"
        return ValueError(
            f"X holds {what} at row {row:,}, {self.column_name(column)}. Drop or fill those rows."
        )

    def mapping_error(self, row: int, dtype: np.dtype[Any]) -> ValueError:
        """For a row that has been mapped to NaN or infinity."""
        (values,) = self.take(np.array([row]))
        if np.isfinite(values).all():
            return ValueError(
                f"At row {row:,} the result overflows {dtype}. Use a wider type or another unit."
            )
        return self.non_finite_error(row, values)

    def _is_omitted(self, index: Array) -> Array:
        """For sorted row numbers."""
        return are_among(index, self.omitted)

    def _new_output(self, mapping: RowMap) -> Array:
        """Room for the mapped rows, with each column contiguous."""
        n_bytes = self.n_rows * mapping.width * mapping.dtype.itemsize
        self.runtime.budget.reserve(
            n_bytes, "Holding the result in memory (pass out= to write it to disk)", "result"
        )
        return np.empty((mapping.width, self.n_rows), mapping.dtype).T


def rounding_of(dtype: np.dtype[Any]) -> float:
    """The relative rounding of values of this type, once they are read as floats."""
    is_short = dtype.kind in "fc" and np.finfo(dtype).bits < 64
    return float(np.finfo(dtype if is_short else np.float64).eps)
