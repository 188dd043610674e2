"""Writing each source as some columns of the recording heard it, into images (columns, sources, samples)."""

import numpy as np

from .._core.recording import Recording
from .._core.types import Array
from ._filters import Separation
from ._frames import Frames
from ._soundcheck import Soundcheck


def add_sources(
    images: Array, columns: Array, soundcheck: Soundcheck, frames: Frames, separation: Separation
) -> None:
    microphones, blends = soundcheck.microphones, _blends(columns, soundcheck)
    needed = np.flatnonzero(blends.any(axis=0))
    each_filters = separation.filters(needed, images.shape[1])

    def add(first: int, spectra: Array) -> None:
        for i, filters in zip(needed, each_filters):
            filtered = filters[:, 0, None] * spectra[0]
            for other in range(1, len(spectra)):
                filtered += filters[:, other, None] * spectra[other]
            start = first * microphones.hop - microphones.delays[i]
            waves = frames.synthesize(filtered)[:, max(0, -start) :]
            for place in np.flatnonzero(blends[:, i]):
                target = images[place, :, max(0, start) :][:, : waves.shape[1]]
                target += blends[place, i] * waves[:, : target.shape[1]]

    frames.each_stretch(add)


def fill_last_with_the_rest(images: Array, columns: Array, recording: Recording) -> None:
    """That saves a transform, and makes the sum exact."""
    for rows in recording.runtime.batches(range(recording.n_rows), recording.n_columns):
        heard, span = recording.take_stretch(rows.start, rows.stop), slice(rows.start, rows.stop)
        for sources, column in zip(images, columns):
            sources[-1, span] = heard[:, column] - sources[:-1, span].sum(axis=0)


def _blends(columns: Array, soundcheck: Soundcheck) -> Array:
    """Each of the `columns` as a sum of the scaled microphones. Only a repeated one takes several."""
    own, spread = soundcheck.microphones.columns, soundcheck.spread
    among, across = (spread.correlation[np.ix_(own, others)] for others in (own, columns))
    is_itself = columns[:, None] == own
    blends = np.where(is_itself.any(axis=1, keepdims=True), is_itself, np.linalg.solve(among, across).T)
    return (
        blends
        * spread.deviation[columns, None]
        * soundcheck.amplitudes
        * soundcheck.microphones.scale
        / spread.deviation[own]
    )
