"""The piece of the data on which a request is evaluated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .types import Array


class Block:
    """Some rows in NumPy. The device back end has a subclass for other array namespaces."""

    def __init__(self, rows: Any, index: Array | Callable[[], Array]) -> None:
        self.rows = rows
        self._index = index

    @property
    def index(self) -> Array:
        """Each row's number in the user's input. Few requests ask, so samples spell them out only then."""
        return self._index() if callable(self._index) else self._index

    @property
    def xp(self) -> Any:
        return np

    def holding(self, rows: Any) -> Block:
        """Other values for the same rows."""
        return Block(rows, self._index)

    def rounded_to(self, precision: type) -> Block:
        return self if self.rows.dtype == precision else self.holding(self.rows.astype(precision))

    def put(self, array: Array, precision: type | None = None) -> Any:
        """A small NumPy array beside the rows, by default in their precision."""
        return np.asarray(array, precision or self.rows.dtype)

    def count(self, cells: Any, n_cells: int) -> Any:
        """How often each number below `n_cells` occurs in a vector, as sums for `evaluate` to return."""
        xp = self.xp
        if hasattr(xp, "bincount"):
            return self.answer(xp.bincount(cells, minlength=n_cells))
        n_below = xp.searchsorted(xp.sort(cells, stable=False), xp.arange(n_cells + 1, device=cells.device))
        return self.answer(n_below[1:] - n_below[:-1])

    def answer(self, sums: Any) -> Any:
        """Sums for `evaluate` to return. They reach `merge` in NumPy and float64, without a wait now."""
        return np.asarray(sums, np.float64)

    def to_host(self, array: Any) -> Array:
        """An array in NumPy, at once."""
        return np.asarray(array)

    def select(self, mask: Array) -> Array:
        """The rows where `mask` holds, in NumPy."""
        return self.rows[mask]
