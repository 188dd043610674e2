"""A file in which a fit is kept as it goes: an ordinary result, and a bookmark from which to go on."""

import hashlib
import json
import numbers
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from .._backends.mapping import check_columns
from .._contrasts import BUILT_IN, LogCosh, contrast_of
from .._core.contrast import Contrast
from .._core.recording import Recording
from .._core.types import Array, Path
from .._prepare.prepared import Prepared
from .._prepare.preparing import prepare_on
from .._result import ICAResult, Whitening, archive
from .._result.report import Finished

WORK_PER_SAVE = 100
"""A save is due once the fit has run for WORK_PER_SAVE times as long as the last one took."""
ASSUMED_SECONDS = 0.01
"""For a save, until one has been timed."""
ROUNDING, OF_SAMPLING_ERROR = 1e-5, 0.01
"""Fingerprints match within max(ROUNDING, OF_SAMPLING_ERROR / sqrt(n)). Machines and back ends differ so."""


@archive.storable
class Fingerprint(NamedTuple):
    """Of the data."""

    n_rows: int
    precision: str
    means: Array
    """A few, to which every value adds. Moments would not do: all white data has the same."""


@archive.storable
class Bookmark(NamedTuple):
    options: str
    """As JSON, with each value as text."""
    data: Fingerprint
    n_on_subsamples: int
    state: Any
    """The method's own."""
    moving: Array
    """The components of the result that have not converged."""
    is_complete: bool
    """Whether a larger budget would change nothing."""


class Checkpoint:
    """Making one checks that the file can be written, and that what it holds is of the same call."""

    def __init__(self, path: Path, options: dict[str, Any]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise TypeError(f"checkpoint must be the path of a file, not {path!r}.")
        self.path = os.fspath(path)
        self.options = {name: _described(value) for name, value in options.items()}
        self._due = time.monotonic() + WORK_PER_SAVE * ASSUMED_SECONDS
        archive.check_writable(path)
        self.saved: tuple[ICAResult, Bookmark] | None = None
        if os.path.exists(path) and os.path.getsize(path):
            self.saved = archive.load_with_bookmark(path)
            self._check_options(self.saved[1])

    @classmethod
    def at(cls, path: Path | None, method: str, **options: Any) -> Self | None:
        return None if path is None else cls(path, {"method": method} | options)

    def when_due(self, save: Callable[[], object]) -> None:
        if (started := time.monotonic()) >= self._due:
            save()
            self._due = started + (1 + WORK_PER_SAVE) * (time.monotonic() - started)

    def prepare(self, recording: Recording, result: ICAResult, data: Fingerprint) -> Prepared:
        """On the saved axes and without the saved outliers, if it is the same data."""
        try:
            check_columns(recording, result.whitening.channels)
        except ValueError as error:
            raise self._refusal(f"is from other columns. {error}") from None
        if recording.n_rows != data.n_rows:
            raise self._refusal(f"is from {data.n_rows:,} rows, but X has {recording.n_rows:,}.")
        if recording.is_complex != np.iscomplexobj(result.mean):
            raise self._refusal("is from other data: one is complex, and the other real.")
        rest, precision = recording.without(result.outliers), np.dtype(data.precision).type
        prepared = replace(prepare_on(rest, lambda _: result.whitening, precision), outliers=result.outliers)
        self.note_data(prepared)
        allowance = max(ROUNDING, OF_SAMPLING_ERROR / np.sqrt(recording.n_rows))
        if not np.abs(self._data.means - data.means).max() <= allowance:
            raise self._refusal("is from other data: X has the same shape, but other values.")
        return prepared

    def note_data(self, prepared: Prepared) -> None:
        """One pass."""
        samples = prepared.samples
        mixed = np.full((1, samples.width), samples.width**-0.5)
        with np.errstate(all="ignore"):
            means = np.asarray(samples.score(mixed, LogCosh(), is_coarse=False)[0][0]) / samples.n
        self._data = Fingerprint(prepared.n_rows, np.dtype(prepared.precision).name, means)

    def save(self, reached: Finished, state: Any, n_on_subsamples: int, is_complete: bool) -> None:
        options, moving = json.dumps(self.options), reached.moving
        bookmark = Bookmark(options, self._data, n_on_subsamples, state, moving, is_complete)
        try:
            archive.save_with_bookmark(reached.result, bookmark, self.path)
        except OSError as error:  # a full disk must not cost the fit too
            warnings.warn(f"The checkpoint could not be saved, and the fit goes on: {error}", stacklevel=2)

    def _check_options(self, bookmark: Bookmark | None) -> None:
        if bookmark is None:
            raise self._refusal("holds a result that is not a checkpoint.")
        earlier = json.loads(bookmark.options)
        for name, value in self.options.items():
            if earlier.get(name) != value:
                raise self._refusal(f"is from a fit with {name}={earlier.get(name)}, not {value}.")

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(f"The checkpoint {self.path} {cause} Pass another path, or delete that file.")


def _described(option: Any) -> str:
    """As text that is the same in every process."""
    if option is None or isinstance(option, str | numbers.Number | np.bool_):
        return repr(np.asarray(option).item())
    if isinstance(option, Contrast) or callable(option):
        contrast = contrast_of(option)
        return contrast.label if type(contrast) in BUILT_IN else f"<function of spread {contrast.spread:g}>"
    if isinstance(option, Whitening | ICAResult):
        option = option.matrix if isinstance(option, Whitening) else option.unmixing
    values = np.asarray(option)
    if values.dtype == object:  # a source of random numbers
        return f"<{type(option).__name__}>"
    return f"<values with the digest {hashlib.sha256(values.tobytes()).hexdigest()[:8]}>"
