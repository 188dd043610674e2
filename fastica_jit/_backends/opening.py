"""The opening phase: the type of X picks the back end."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._compiler.sharing import crew_of
from .._core.recording import Recording
from .._core.types import Array, Data
from .._runtime.blas import serial_blas
from .._runtime.budget import READING, Budget
from .._runtime.runtime import Runtime
from . import tensors
from .arrays import ArrayRecording
from .containers import copy_size, values_of, values_of_each
from .device import DeviceRecording
from .frames import FrameStore
from .kinds import is_dask_array, is_recordings, is_sparse, is_tensor
from .labelled import column_dimension, column_names
from .sparse import SparseRecording
from .storage import StoredRecording
from .stores import as_store
from .tables import TableStore

LEAST_FOR_A_CREW = 2**17
"""Rows times columns squared. A pass over less is a single task."""


@dataclass(frozen=True, eq=False)
class InOneUnit:
    """Data for which another library's interface promises an ordinary PCA."""

    X: Data


@contextmanager
def opened(X: Data, runtime: Runtime, name: str = "X") -> Iterator[Recording]:
    """X behind its back end, checked and not copied, for the length of one job."""
    try:
        with serial_blas():
            recording = _recording_of(X, runtime, name)
            is_long = recording.n_rows * recording.width**2 >= LEAST_FOR_A_CREW
            with crew_of(runtime.workers if is_long else 1), _on_the_device_of(recording):
                yield recording
    except KeyboardInterrupt as interrupt:
        vars(interrupt).setdefault("result", None)
        raise
    finally:
        runtime.progress.close()


@contextmanager
def opened_real(X: Data, runtime: Runtime, name: str = "X") -> Iterator[Recording]:
    """The same, for functions that take no complex data."""
    with opened(X, runtime, name) as recording:
        if recording.is_complex:
            raise TypeError(f"{name} is complex, which this function does not take. fastica does.")
        yield recording


def _on_the_device_of(recording: Recording) -> AbstractContextManager[Any]:
    return recording.device.in_use() if isinstance(recording, DeviceRecording) else nullcontext()


def _recording_of(X: Data, runtime: Runtime, name: str) -> Recording:
    if isinstance(X, InOneUnit):
        recording = _recording_of(X.X, runtime, name)
        recording.has_one_unit = True
        return recording
    runtime.budget.reserve(copy_size(X), f"Converting {name}", holder="input")
    if is_recordings(X):
        recording = StoredRecording([as_store(part) for part in values_of_each(X, name)], runtime)
    else:
        recording = _back_end(values_of(X, name), runtime)
    recording.names, recording.dimension = column_names(X), column_dimension(X)
    n, p = recording.n_rows, recording.n_columns
    if not n or not p:
        raise ValueError(f"{name} is empty: it has {n:,} rows and {p:,} columns.")
    runtime.progress.rows_per_pass = n
    return recording


def _back_end(values: Any, runtime: Runtime) -> Recording:
    if isinstance(values, FrameStore | TableStore):
        values = _copied_if_small(values, runtime.budget)
    if isinstance(values, np.ndarray):
        return ArrayRecording(values, runtime)
    if is_sparse(values) and values.dtype.kind != "c":
        return SparseRecording(values.tocsr(), runtime)
    if is_dask_array(values):
        from .cluster import dask_recording  # Dask is optional

        return dask_recording(values, runtime)
    if is_tensor(values) and not tensors.is_on_host(values) and tensors.has_float64(values):
        return DeviceRecording(values, runtime)
    return StoredRecording([as_store(values)], runtime)


def _copied_if_small(store: FrameStore | TableStore, budget: Budget) -> Array | FrameStore | TableStore:
    """One copy is quicker than one in each pass."""
    n_bytes = math.prod(store.shape) * store.dtype.itemsize
    if not budget.fits(n_bytes, READING):
        return store
    budget.reserve(n_bytes, "Converting the frame", holder="input")
    return store[:]
