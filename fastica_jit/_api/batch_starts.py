"""`w_init` and `rng` for a batch: one for all problems, or one for each."""

import numbers
from functools import cached_property
from typing import Any

import numpy as np

from .._core import checks
from .._core.types import Array, Seed
from .._result.batch import BatchResult
from .starts import Start


class BatchStarts:
    def __init__(self, w_init: Any, rng: Seed, count: int) -> None:
        self._w_init, self._rng, self._count = w_init, rng, count
        self._generator = checks.generator(rng)
        self._is_for_each = isinstance(w_init, BatchResult) or np.ndim(w_init) == 3
        if self._is_for_each and len(w_init) != count:
            raise ValueError(f"w_init has {len(w_init):,} starts, but X has {count:,} problems.")
        self._is_one_seed = isinstance(rng, numbers.Integral)

    def w_init_of(self, index: int) -> Any:
        return self._w_init[index] if self._is_for_each else self._w_init

    def unmixing_of(self, index: int) -> Array:
        """If the starts are earlier results."""
        return self._w_init.unmixing[index] if self._is_for_each else self._w_init.unmixing

    def seed_of(self, index: int) -> Any:
        return self._rng if self._is_one_seed else self._seeds[index]

    def rows(self, first: Start, k: int, p: int) -> Array | None:
        """`Start.rows` for every problem, given the start of the first."""
        if self._w_init is None and not self._is_one_seed:
            return self._generator.standard_normal((self._count, k, p))
        if isinstance(self._w_init, BatchResult):  # the zeros of a lower rank hand their problem over
            is_alike = self._w_init.unmixing.shape[1:] == (k, p) and self._w_init.unmixing.dtype == float
            return self._w_init.unmixing if is_alike else None
        rows = first.rows(k, p)
        if rows is None or not self._is_for_each:
            return rows if rows is None else np.broadcast_to(rows, (self._count, *rows.shape))
        return np.asarray(self._w_init, np.float64)

    @cached_property
    def _seeds(self) -> Array:
        return self._generator.integers(2**63, size=self._count)
