"""The samples that MNE would fit, as a store that is read a few rows at a time."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import mne
import numpy as np

from .._backends.numbering import Numbering
from .._core.types import Array
from .._result import ICAResult
from .._runtime.budget import READING, Budget
from ..methods import AmicaResult

BLOCK_BYTES = 2**22
COPIES_PER_BLOCK = 4
"""MNE's, ours, and the numbers of the samples."""
Limits = dict[str, Any] | None


class Rows(ABC):
    dtype = np.dtype(np.float64)
    n_rows: int

    def __init__(self, inst: Any, info: Any) -> None:
        self._inst, self._info = inst, info
        self._picks = mne.pick_channels(inst.ch_names, info["ch_names"], ordered=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, len(self._picks)

    def __getitem__(self, rows: slice) -> Array:
        """Each read spans no more samples than are wanted, however many are skipped between them."""
        numbers = self._numbers(np.arange(*rows.indices(self.n_rows)))
        values = np.empty((len(self._picks), len(numbers)))
        done = 0
        while done < len(numbers):
            first = numbers[done]
            end = numbers.searchsorted(first + len(numbers))
            stretch = self._read(first, numbers[end - 1] + 1)
            is_whole = stretch.shape[1] == end - done
            values[:, done:end] = stretch if is_whole else stretch[:, numbers[done:end] - first]
            done = end
        if not np.isfinite(values).all():
            row, channel = np.argwhere(~np.isfinite(values.T))[0]
            name = self._info["ch_names"][channel]
            raise ValueError(f'Channel "{name}" holds NaN or infinity at sample {numbers[row]:,}.')
        return values.T

    def blocks(self, budget: Budget, unit: int = 1) -> Iterator[slice]:
        """Of whole units of rows. A last one that is not whole is left out."""
        n_bytes = min(BLOCK_BYTES, budget.planned * READING / COPIES_PER_BLOCK)
        step = unit * max(1, int(n_bytes) // (8 * len(self._inst.ch_names) * unit))
        end = self.n_rows - self.n_rows % unit
        return (slice(first, min(first + step, end)) for first in range(0, end, step))

    def renumbered(self, result: ICAResult) -> ICAResult:
        """With the rows that it lists numbered like the recording's samples."""
        if isinstance(result, AmicaResult):
            result = replace(result, rejected=self._numbers(result.rejected))
        return replace(result, outliers=self._numbers(result.outliers))

    @abstractmethod
    def record(self, ica: Any) -> None:
        """Tell MNE what was fitted."""

    @abstractmethod
    def _numbers(self, rows: Array) -> Array:
        """Those of the samples that these rows hold."""

    @abstractmethod
    def _read(self, start: int, stop: int) -> Array:
        """Consecutive samples, channels first."""


class RawRows(Rows):
    """In MNE's order: crop, close up the spans annotated BAD, decimate, and drop segments."""

    def __init__(
        self, raw: Any, info: Any, start: float | None, stop: float | None, decim: int, by_annotation: bool
    ) -> None:
        super().__init__(raw, info)
        start, stop = _sample_at(raw, start, 0), _sample_at(raw, stop, raw.n_times)
        firsts, ends = _good_spans(raw, start, stop, by_annotation)
        lengths = ends - firsts
        if not len(lengths):
            raise ValueError("No samples are left between start and stop, outside the spans annotated BAD.")
        self._spans = Numbering(np.cumsum(lengths) - lengths, firsts)
        self._segments = Numbering(np.zeros(1, int), np.zeros(1, int))
        self._decim = decim
        self._reject: Limits = None
        self._dropped: list[tuple[int, int]] | None = None
        self.n_rows = math.ceil(lengths.sum() / decim)

    def drop_segments(self, reject: Limits, flat: Limits, tstep: float, budget: Budget) -> None:
        """Those of `tstep` seconds in which some channel's range is above `reject` or below `flat`."""
        if reject is None and flat is None:
            return
        if not 0 < tstep < math.inf:
            raise ValueError(f"tstep must be a positive number of seconds, not {tstep!r}.")
        length = math.ceil(math.ceil(tstep * self._info["sfreq"]) / self._decim)
        is_bad = np.zeros(self.n_rows // length, bool)
        for block in self.blocks(budget, length):
            segments = self[block].T.reshape(len(self._picks), -1, length)
            verdicts = self._breaks(segments, reject, np.greater) | self._breaks(segments, flat, np.less)
            is_bad[block.start // length : block.stop // length] = verdicts
        if is_bad.all():
            raise RuntimeError("No clean segment found. Loosen reject or flat, or shorten tstep.")
        kept = length * np.flatnonzero(~is_bad)
        self._segments = Numbering(length * np.arange(len(kept)), kept)
        self._reject = reject
        self._dropped = [(first, first + length) for first in (length * np.flatnonzero(is_bad)).tolist()]
        self.n_rows = length * len(kept)

    def record(self, ica: Any) -> None:
        ica.n_samples_ = self.n_rows
        ica.reject_ = self._reject
        if self._dropped is not None:
            ica.drop_inds_ = self._dropped

    def _breaks(self, segments: Array, limits: Limits, is_beyond: Any) -> Array:
        """For segments of shape (channels, segments, samples)."""
        channels_of = mne.channel_indices_by_type(self._info)
        is_checked = ~np.isin(self._info["ch_names"], self._info["bads"])
        is_bad = np.zeros(segments.shape[:2], bool)
        for kind, limit in (limits or {}).items():
            if kind not in channels_of:
                raise ValueError(f"reject and flat take channel types as keys, and {kind!r} is none.")
            if not isinstance(limit, Real):
                raise TypeError(f"The limit for {kind} in reject or flat must be a number, not {limit!r}.")
            ranges = np.ptp(segments[channels_of[kind]], axis=2)
            is_bad[channels_of[kind]] = is_beyond(ranges, limit)
        return np.logical_or.reduce(is_bad[is_checked])

    def _numbers(self, rows: Array) -> Array:
        return self._spans.at(self._decim * self._segments.at(rows))

    def _read(self, start: int, stop: int) -> Array:
        return self._inst.get_data(self._picks, start, stop)


class EpochsRows(Rows):
    """The epochs end to end, each decimated from its own first sample."""

    def __init__(self, epochs: Any, info: Any, decim: int) -> None:
        if not epochs.preload:
            epochs = epochs.copy().drop_bad()
        if not len(epochs):
            raise RuntimeError("There are no epochs to fit. Have all been dropped?")
        super().__init__(epochs, info)
        self._decim, self._length = decim, len(epochs.times)
        self._rows_per_epoch = math.ceil(self._length / decim)
        self.n_rows = len(epochs) * self._rows_per_epoch

    def record(self, ica: Any) -> None:
        ica.n_samples_ = self.n_rows
        ica.reject_ = copy.deepcopy(self._inst.reject)

    def _numbers(self, rows: Array) -> Array:
        epoch, row = np.divmod(rows, self._rows_per_epoch)
        return epoch * self._length + self._decim * row

    def _read(self, start: int, stop: int) -> Array:
        first, skipped = divmod(start, self._length)
        chosen = slice(first, math.ceil(stop / self._length))
        epochs = self._inst.get_data(self._picks, item=chosen, verbose=False)
        return np.hstack(epochs)[:, skipped : skipped + stop - start]


def loaded_if_small(rows: Rows, budget: Budget) -> Array | Rows:
    """One read is quicker than one in each pass. The rest of the room is for the fit."""
    n_bytes = math.prod(rows.shape) * rows.dtype.itemsize
    if not budget.fits(n_bytes, READING):
        return rows
    budget.reserve(n_bytes, "Loading the recording")
    values = np.empty(rows.shape, order="F")
    for block in rows.blocks(budget):
        values[block] = rows[block]
    return values


def _sample_at(raw: Any, time: float | None, default: int) -> int:
    """A whole number is a sample already, and any other is in seconds."""
    if time is None:
        return default
    sample = time if isinstance(time, int | np.integer) else raw.time_as_index(time)[0]
    return int(np.clip(sample, 0, raw.n_times))


def _good_spans(raw: Any, start: int, stop: int, by_annotation: bool) -> tuple[Array, Array]:
    """The first samples and the ends of what is left between `start` and `stop`."""
    notes = raw.annotations
    is_bad = np.array([by_annotation and text.upper().startswith("BAD") for text in notes.description], bool)
    onsets = notes.onset[is_bad] - raw.first_time
    bad_firsts = raw.time_as_index(onsets, use_rounding=True)
    bad_ends = raw.time_as_index(onsets + notes.duration[is_bad], use_rounding=True)
    order = np.argsort(bad_firsts)
    firsts = np.maximum.accumulate(np.r_[start, bad_ends[order]])
    ends = np.minimum(np.r_[bad_firsts[order], stop], stop)
    return firsts[firsts < ends], ends[firsts < ends]
