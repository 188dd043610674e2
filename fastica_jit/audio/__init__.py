"""Separate sounds that were recorded in a room, where each reaches the microphones with delays and echoes."""

import math

import numpy as np
import scipy.fft

from .._backends.kinds import is_recordings
from .._backends.opening import opened_real
from .._core import checks
from .._core.recording import Recording
from .._core.types import Array, Data
from .._prepare.spread import Spread, measure
from .._result.report import warn
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._solvers.driver import Driver
from ._filters import fit_filters, stack_of
from ._frames import Frames

__all__ = ["separate"]

METHODS = "auxiva", "ilrma"
MOST_MICROPHONES, MOST_BASES = 16, 64
FRAME_SECONDS = 0.256
"""A frame must hold most of the room's echo."""
SHORTEST_FRAME_SECONDS, SHORTEST_HOP = 0.016, 16
HOPS_PER_MICROPHONE, FEWEST_HOPS = 12, 48
"""Each bin's filter is estimated from one number per hop. A shorter clip gets shorter frames."""
REPEATED = 1e-7
"""A microphone adds nothing if those before it explain all but this share of its variance."""


def separate(
    X: Data,
    n_sources: int | None = None,
    *,
    rate: float,
    method: str = "auxiva",
    frame_seconds: float | None = None,
    n_bases: int = 4,
    tol: float = 5e-5,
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
    ndarray of shape (n_samples, n_sources)
        Each source as the first microphone heard it, loudest first, in X's units; float32 if X is, and
        otherwise float64. With as many sources as microphones they add up to that microphone.
        Dead and repeated microphones do not count, and sources that there is then no room for are silent.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> S = rng.normal(size=(80_000, 2)) * rng.exponential(size=(40, 2)).repeat(2000, axis=0) * [2, 1]
    >>> X = S + 0.7 * np.roll(S[:, ::-1], 5, axis=0)  # each reaches the other's microphone late
    >>> sources = separate(X, rate=16_000)
    >>> bool(np.corrcoef(sources[:, 0], S[:, 0])[0, 1] > 0.95), np.allclose(sources.sum(axis=1), X[:, 0])
    (True, True)
    """
    checks.choice("method", method, METHODS)
    checks.within_limit("separate", "bases", checks.count("n_bases", n_bases), MOST_BASES, "Lower n_bases.")
    if not checks.non_negative("rate", rate):
        raise ValueError("rate must be the number of samples per second, not 0.")
    if is_recordings(X):
        raise TypeError("X is a list of recordings. Separate each, or join those that share a set-up.")
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, progress=runtime.progress)
    with opened_real(X, runtime) as recording:
        n_sources = _checked_count(n_sources, recording)
        hop = _hop_for(recording, rate, frame_seconds)
        dtype = np.dtype(np.float32 if recording.dtype == np.float32 else np.float64)
        runtime.budget.reserve(recording.n_rows * n_sources * dtype.itemsize, "Holding the sources", "result")
        spread = measure(recording)
        if spread.n < recording.n_rows:
            raise ValueError("X has masked samples. Fill them, with zeros if they are silent.")
        useful = _useful_microphones(spread)
        reference = useful[0] if len(useful) else 0
        sources = np.zeros((n_sources, recording.n_rows), dtype)
        n_found = min(n_sources, len(useful))
        are_complete = n_found == len(useful)
        if len(useful) > 1:
            frames = Frames(recording, hop, useful, spread.mean[useful], spread.deviation[useful])
            stack = stack_of(frames, len(useful), runtime)
            bases = n_bases if method == "ilrma" else None
            filters, is_settled = fit_filters(stack, n_found, rate / (2 * hop), bases, driver)
            if not is_settled:
                warn(f"The separation did not converge in {driver.n_iter} steps. Raise max_iter.")
            _apply(filters[: n_found - are_complete], frames, spread.deviation[reference], sources)
        n_sounding = max(n_found, 1)
        sources[:n_sounding] += spread.mean[reference] / n_sounding
        if are_complete:
            _fill_last_with_the_rest(recording, reference, sources[:n_sounding])
    return sources.T


def _checked_count(n_sources: int | None, recording: Recording) -> int:
    n, p = recording.n_rows, recording.n_columns
    advice = "Rows must be samples: pass X.T." if n < p else "Pass some of them."
    checks.within_limit("separate", "microphones", p, MOST_MICROPHONES, advice)
    count = p if n_sources is None else checks.count("n_sources", n_sources)
    if count > p:
        raise ValueError(f"n_sources={count}, but X has only {p} microphone(s). Each source needs one.")
    return count


def _hop_for(recording: Recording, rate: float, frame_seconds: float | None) -> int:
    """Half a frame, in samples, at which the transform is quick."""
    n_hops = max(FEWEST_HOPS, HOPS_PER_MICROPHONE * recording.n_columns)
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
    return scipy.fft.next_fast_len(max(round(frame_seconds * rate / 2), SHORTEST_HOP), real=True)


def _useful_microphones(spread: Spread) -> Array:
    """Those that are neither dead nor a sum of earlier ones."""
    unexplained, useful = spread.correlation.copy(), []
    for number in range(len(unexplained)):
        if (variance := unexplained[number, number]) > REPEATED:
            useful.append(number)
            unexplained -= np.outer(unexplained[number], unexplained[number]) / variance
    return np.array(useful, int)


def _apply(filters: Array, frames: Frames, level: float, sources: Array) -> None:
    for first, spectra in frames.stretches():
        images = filters[:, 0, None] * spectra[0]
        for microphone in range(1, len(spectra)):
            images += filters[:, microphone, None] * spectra[microphone]
        waves = frames.synthesize(images)
        target = sources[: len(waves), first * frames.hop :][:, : waves.shape[1]]
        np.multiply(waves[:, : target.shape[1]], level, out=target)


def _fill_last_with_the_rest(recording: Recording, reference: int, sources: Array) -> None:
    """That saves a transform, and makes the sum exact."""
    for rows in recording.runtime.batches(range(recording.n_rows), recording.n_columns):
        heard = recording.take_stretch(rows.start, rows.stop)[:, reference]
        span = slice(rows.start, rows.stop)
        sources[-1, span] = heard - sources[:-1, span].sum(axis=0)
