"""Mapping the user's rows, as `transform` does, into the kind of container that they came in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._core.block import Block
from .._core.labels import Labels, component_names, label_texts
from .._core.recording import Recording, RowMap
from .._core.types import Data
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .arrays import ArrayRecording
from .containers import like
from .kinds import is_one_sample, is_recordings
from .labelled import CHANNEL, COMPONENT, as_one_row, first_row
from .opening import opened
from .out import check_out, writable
from .storage import StoredRecording

Build = Callable[[type], Callable[[Block], Any]]
"""Gives the function of a block, for results in the precision that it is passed."""


class Columns(NamedTuple):
    """Those that a map takes, or gives."""

    size: int
    labels: Labels = None
    dimension: str = COMPONENT
    """What they are, for containers that name their dimensions."""

    @classmethod
    def of_sources(cls, k: int) -> "Columns":
        return cls(k, component_names(k))

    @classmethod
    def of_channels(cls, p: int, labels: Labels, dimension: str | None) -> "Columns":
        """To be given back, under the labels that a fit has noted."""
        return cls(p, labels or range(p), dimension or CHANNEL)


@dataclass(frozen=True)
class ColumnMap:
    """From some columns to others, row by row."""

    build: Build
    taken: Columns
    given: Columns
    is_complex: bool = False
    narrow_type: type | None = None
    """Holds the results exactly, where no row is masked."""
    height: int = 0
    """As for a `RowMap`."""

    def __call__(
        self, X: Data, out: Data = None, workers: int | None = None, memory: Memory = None, name: str = "X"
    ) -> Data:
        if is_one_sample(X):
            if len(X) != self.taken.size:
                raise ValueError(
                    f"{name} is 1-D, and so one sample. It has {len(X):,} values, but {self.taken.size:,} "
                    "are expected. Many samples must be 2-D, as rows."
                )
            mapped = self(as_one_row(X), None if out is None else out[None], workers, memory, name)
            return first_row(mapped) if out is None else out
        with opened(X, Runtime(workers, memory, progress=None), name) as recording:
            self._check(recording, name)
            precision = recording.float_type
            dtype = np.result_type(precision, np.complex64) if self.is_complex else np.dtype(precision)
            if out is not None:
                dtype = check_out(out, X, (recording.n_rows, self.given.size), dtype)
            elif self.narrow_type and not np.ma.isMA(X):
                dtype = np.dtype(self.narrow_type)
            mapping = RowMap(self.build(precision), self.given.size, dtype, self.height)
            result = _apply(mapping, recording, writable(out))
        if out is not None:
            return out
        _, labels, dimension = self.given
        if is_recordings(X):
            pieces = np.split(result, recording.seams)
            return [like(part, piece, labels, dimension) for part, piece in zip(X, pieces)]
        return like(X, result, labels, dimension)

    def _check(self, recording: Recording, name: str) -> None:
        check_columns(recording, self.taken, name)
        if recording.is_complex != self.is_complex:
            fitted, given = ("complex", "real") if self.is_complex else ("real", "complex")
            raise TypeError(f"The fit was on {fitted} data, but {name} is {given}.")


def _apply(mapping: RowMap, recording: Recording, out: Data) -> Data:
    is_store = out is not None and not isinstance(out, np.ndarray)
    if is_store and isinstance(recording, ArrayRecording):
        # Threads cannot share a store. The back end for stores writes from one, in long stretches.
        in_order = StoredRecording([recording.array], recording.runtime)
        in_order.names = recording.names
        return in_order.apply(mapping, out)
    return recording.apply(mapping, out)


def check_columns(recording: Recording, expected: Columns, name: str = "X") -> None:
    advice = f" Rows must be samples: pass {name}.T." if recording.n_rows == expected.size else ""
    _check_count(recording.n_columns, expected.size, name, advice)
    if recording.names is not None:
        check_labels(recording.names, expected, name)


def check_labels(labels: tuple[Any, ...], expected: Columns, name: str) -> None:
    count = expected.size
    _check_count(len(labels), count, name)
    if expected.labels is None:
        return
    given, wanted = label_texts(labels), label_texts(expected.labels)
    is_reordered = sorted(given) == sorted(wanted)
    is_unnamed = labels == tuple(range(count)) and not is_reordered
    if given != wanted and not is_unnamed:
        at = next(i for i in range(count) if given[i] != wanted[i])
        cause = "are in another order than" if is_reordered else "are not those"
        raise ValueError(
            f'The columns of {name} {cause} expected: column {at} is "{given[at]}", not "{wanted[at]}".'
        )


def _check_count(count: int, expected: int, name: str, advice: str = "") -> None:
    if count != expected:
        raise ValueError(f"{name} has {count:,} columns, but {expected:,} are expected.{advice}")
