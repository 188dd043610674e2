"""Separate sounds that were recorded in a room, where each reaches the microphones with delays and echoes."""

import math
import numbers
from contextlib import closing
from typing import Any, Literal

import numpy as np
import scipy.fft

from .._backends.kinds import is_recordings
from .._backends.opening import opened_real
from .._core import checks
from .._core.recording import Recording
from .._core.types import Array, Data
from .._prepare.spread import measure
from .._result.report import warn
from .._runtime.blas import serial_blas
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._solvers.driver import Driver
from ..methods._sets.weights import draw
from ._filters import SPARE_AXES, Separation, Spectra, fit
from ._frames import Frames
from ._output import add_sources, fill_last_with_the_rest
from ._soundcheck import TICKS_PER_HOP, Soundcheck

__all__ = ["separate"]

METHODS = "auxiva", "ilrma"
MOST_MICROPHONES, MOST_BASES = 16, 64
FRAME_SECONDS = 0.256
"""A frame must hold most of the room's echo."""
SHORTEST_FRAME_SECONDS, SHORTEST_HOP = 0.016, 16
HOPS_PER_AXIS, FEWEST_HOPS = 12, 48
"""Each bin's filter is estimated from one number per hop. A shorter clip gets shorter frames."""
FEWEST_FRAMES, MOST_FRAMES = 24, 1024
"""Bounds on those that are fitted. The most are two minutes, so the fit does not grow with the recording."""


def separate(
    X: Data,
    n_sources: int | None = None,
    *,
    rate: float,
    microphone: int | Literal["all"] | None = None,
    method: str = "auxiva",
    frame_seconds: float | None = None,
    n_bases: int = 4,
    tol: float = 2e-4,
    max_iter: int = 200,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> Array:
    """Separate speakers or instruments that stay in their places, from a recording with several microphones.

    Parameters
    ----------
    X : data of shape (n_samples, n_microphones)
        Waveforms of any sample type, in memory or on disk, from at most 16 microphones.
    n_sources : int, optional
        At most, and by default, the number of microphones. Spare microphones improve the separation.
    rate : float
        Samples per second.
    microphone : int or "all", optional
        The column at which the sources are to be heard. By default it is the first that is live.
    method : {"auxiva", "ilrma"}
        Independent vector analysis, which suits speech; or that with a low-rank spectrogram for each
        source, which suits music.
    frame_seconds : float, optional
        The length of the frames, which should be near that of the room's echo. By default it is 0.256,
        or less if the clip is shorter than about 6 seconds.
    n_bases : int
        The rank of those spectrograms, for "ilrma".
    tol : float
        As for `fastica`, for each source's filters and on average over the frequencies.
    max_iter, workers, memory, progress : optional
        As for `fastica`.

    Returns
    -------
    ndarray of shape (n_samples, n_sources), or (n_samples, n_sources, n_microphones) for "all"
        Each source as that microphone heard it, in X's units; float32 if X is, and otherwise float64. They
        are sorted by their loudness at the first live microphone. With as many sources as microphones they
        add up to the one at which they are heard. Sources that dead or repeated ones leave no room for are
        silent.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> S = rng.normal(size=(80_000, 2)) * rng.exponential(size=(40, 2)).repeat(2000, axis=0) * [2, 1]
    >>> X = S + 0.7 * np.roll(S[:, ::-1], 5, axis=0)  # each reaches the other's microphone late
    >>> sources = separate(X, rate=16_000)
    >>> bool(np.corrcoef(sources[:, 0], S[:, 0])[0, 1] > 0.95), np.allclose(sources.sum(axis=1), X[:, 0])
    (True, True)
    >>> separate(X, rate=16_000, microphone="all").shape
    (80000, 2, 2)
    """
    checks.choice("method", method, METHODS)
    checks.within_limit("separate", "bases", checks.count("n_bases", n_bases), MOST_BASES, "Lower n_bases.")
    if not checks.non_negative("rate", rate):
        raise ValueError("rate must be the number of samples per second, not 0.")
    if is_recordings(X):
        raise TypeError("X is a list of recordings. Separate each, or join those that share a set-up.")
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, progress=runtime.progress)
    with opened_real(X, runtime) as recording, serial_blas(), closing(runtime.progress):
        n_sources = _checked_count(n_sources, recording)
        wanted = _checked_microphones(microphone, recording)
        hop = _hop_for(recording, n_sources, rate, frame_seconds)
        shape = len(wanted) or 1, n_sources, recording.n_rows
        dtype = np.dtype(np.float32 if recording.dtype == np.float32 else np.float64)
        runtime.budget.reserve(math.prod(shape) * dtype.itemsize, "Holding the sources", "result")
        spread = measure(recording)
        if spread.n < recording.n_rows:
            raise ValueError("X has masked samples. Fill them, with zeros if they are silent.")
        soundcheck = Soundcheck.of(recording, spread, hop, rate)
        distinct = soundcheck.microphones.columns
        columns = np.array(wanted or distinct[:1].tolist() or [0])
        n_found = min(n_sources, len(distinct))
        are_complete = n_found == len(distinct)
        images = np.zeros(shape, dtype)
        sounding = images[:, : max(n_found, 1)]
        sounding += soundcheck.spread.mean[columns, None, None] / sounding.shape[1]
        if len(distinct) > 1:
            frames = Frames(soundcheck.microphones, soundcheck.amplitudes)
            separation = _fit(
                soundcheck, frames, n_found, rate, n_bases if method == "ilrma" else None, driver
            )
            add_sources(images[:, : n_found - are_complete], columns, soundcheck, frames, separation)
        if are_complete:
            fill_last_with_the_rest(sounding, columns, recording)
    return images.T if isinstance(microphone, str) else images[0].T


def _fit(
    soundcheck: Soundcheck, frames: Frames, n_sources: int, rate: float, n_bases: int | None, driver: Driver
) -> Separation:
    n_sought = max(n_sources, 2)  # one alone would have no order to keep
    n_used = max(n_sought, soundcheck.n_reliable)
    gains, shares = soundcheck.weights(n_used)
    chosen = draw(shares, FEWEST_FRAMES, MOST_FRAMES)
    short, long = (Spectra.of(stack, n_used, n_sought, rate) for stack in frames.stacks(chosen, gains))
    separation = fit(short, long, n_sought, n_bases, driver)
    if not separation.is_settled:
        warn(f"The separation did not converge in {driver.n_iter} steps. Raise max_iter.")
    return separation


def _checked_microphones(microphone: Any, recording: Recording) -> list[int]:
    """The columns that were asked for."""
    p = recording.n_columns
    if microphone is None:
        return []
    if isinstance(microphone, str) and microphone == "all":
        return list(range(p))
    is_whole = isinstance(microphone, numbers.Integral) and not isinstance(microphone, bool)
    if not (is_whole and -p <= microphone < p):
        raise ValueError(f'microphone={microphone!r}: pass a column\'s number, from 0 to {p - 1}, or "all".')
    return [int(microphone) % p]


def _checked_count(n_sources: int | None, recording: Recording) -> int:
    n, p = recording.n_rows, recording.n_columns
    advice = "Rows must be samples: pass X.T." if n < p else "Pass some of them."
    checks.within_limit("separate", "microphones", p, MOST_MICROPHONES, advice)
    count = p if n_sources is None else checks.count("n_sources", n_sources)
    if count > p:
        raise ValueError(f"n_sources={count}, but X has only {p} microphone(s). Each source needs one.")
    return count


def _hop_for(recording: Recording, n_sources: int, rate: float, frame_seconds: float | None) -> int:
    """Half a frame, in samples, at which the transform is quick."""
    n_hops = max(FEWEST_HOPS, HOPS_PER_AXIS * min(n_sources + SPARE_AXES, recording.n_columns))
    shortest = SHORTEST_FRAME_SECONDS
    if frame_seconds is None:
        frame_seconds = min(FRAME_SECONDS, max(shortest, 2 * recording.n_rows / n_hops / rate))
    else:
        shortest = checks.non_negative("frame_seconds", frame_seconds)
        n_hops //= 3  # the user knows the room
    needed = math.ceil(n_hops * max(shortest * rate / 2, SHORTEST_HOP))
    if recording.n_rows < needed:
        raise ValueError(
            f"X is too short: it has {recording.n_rows:,} samples, but frames of {shortest:g} s need "
            f"{needed:,} ({needed / rate:.2g} s). A good separation needs several seconds."
        )
    hop = max(frame_seconds * rate / 2, SHORTEST_HOP)
    return TICKS_PER_HOP * scipy.fft.next_fast_len(round(hop / TICKS_PER_HOP), real=True)
