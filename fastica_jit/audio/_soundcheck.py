"""Which microphones are of use, how far apart they start, and which parts of the recording hold sound."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import scipy.fft

from .._core.recording import Recording
from .._core.types import Array
from .._prepare.spread import Spread, measure
from ..methods._sets.weights import CUT_OFF, SILENCE, Weights
from ._loudness import are_live, changes, usual, weights_of
from ._microphones import Microphones

REPEATED = 1e-7
"""A microphone adds nothing if those before it explain all but this share of its variance."""
VOICE_HERTZ = 1000.0
"""Energies are those of differences over half of its period, which leave out hum and rumble."""
TICKS_PER_HOP, SHORTEST_TICK = 8, 128
"""Dropouts and bursts are found to within a tick: 16 ms with the default frames."""
BYTES_PER_TICK = 100
GARBAGE = 1e6
"""The level from which a tick could decide the means and the correlations of the microphones."""
INSTANTS_PER_HOP, HOPS_COMPARED = 64, 64
"""Delays are found to within 2 ms, from 8 s of sound, with the default frames."""
LEAST_DELAY, MOST_DELAY = 4, 0.25
"""In instants, since less does no harm; and as a share of what is compared."""
CHANCE_PEAK = 6.0
"""In standard deviations of a correlation."""
NEAR_INSTANTS = 16
"""Sound travels 11 m in that time, so all sources have their peaks that near to the highest."""


class Soundcheck(NamedTuple):
    microphones: Microphones
    """Those that are neither constant nor repeated. The first live one leads, and dead ones come last."""
    spread: Spread
    """Of all columns, without garbage."""
    levels: Array
    """(hops, ticks, live microphones): energies over the usual ones."""
    amplitudes: Array
    """The usual ones, in the microphones' scale, which a burst may have decided."""
    n_reliable: int
    """The first, and the other live ones that do not drop out."""

    @classmethod
    def of(cls, recording: Recording, spread: Spread, hop: int, rate: float) -> Self:
        """One pass over the energies, and one more if there is a delay."""
        microphones = Microphones.varying(recording, hop, spread)
        n_ticks = _ticks_per_hop(hop)
        n_bytes = BYTES_PER_TICK * n_ticks * microphones.n_hops * len(microphones.columns)
        recording.runtime.budget.reserve(n_bytes, "Finding the silences", "ticks")
        ticks = _energies(microphones, rate, n_ticks)
        usual_ticks = usual(ticks)
        if len(garbage := _garbage(ticks / usual_ticks, microphones)):
            spread = measure(recording.without(garbage))
            microphones = replace(microphones, mean=spread.mean[microphones.columns])
        is_distinct = _are_distinct(spread.correlation)[microphones.columns]
        microphones, ticks = microphones.only(np.flatnonzero(is_distinct)), ticks[..., is_distinct]
        if len(microphones.columns) < 2:
            return cls(microphones, spread, ticks, np.ones(1), 1)

        lags, is_related = _lags(microphones, rate, ticks)
        if lags.any():
            microphones = replace(microphones, delays=lags.max() - lags)
            ticks = _energies(microphones, rate, n_ticks)
        usual_ticks = usual_ticks[is_distinct]
        is_live = are_live(ticks.sum(axis=1)) | is_related
        levels = ticks / usual_ticks
        drops_out = _drop_out(levels, is_live)
        drops_out[is_live.argmax()] = False
        order = np.lexsort([drops_out, ~is_live])
        live = order[: is_live.sum()]
        amplitudes = np.sqrt(usual_ticks[order] * n_ticks / hop)
        n_reliable = int(np.sum(~drops_out[live]))
        return cls(microphones.only(order), spread, levels[..., live], amplitudes, n_reliable)

    def weights(self, n_used: int) -> Weights:
        """Gains (hops, ticks), and the share of each frame, which covers two hops."""
        gains, shares = weights_of(self.levels[..., :n_used])
        padded = np.pad(shares, 1, mode="edge")
        return Weights(gains, np.minimum(padded[:-1], padded[1:]))


def _ticks_per_hop(hop: int) -> int:
    count = TICKS_PER_HOP
    while count > 1 and hop < count * SHORTEST_TICK:
        count //= 2
    return count


def _garbage(levels: Array, microphones: Microphones) -> Array:
    """The rows of the ticks that have it."""
    length = microphones.hop // levels.shape[1]
    starts = length * np.flatnonzero((levels > GARBAGE).any(axis=2))
    rows = starts[:, None] + np.arange(length)
    return rows[rows < microphones.recording.n_rows]


def _are_distinct(correlation: Array) -> Array:
    """Which columns are neither constant nor a sum of earlier ones."""
    unexplained, is_distinct = correlation.copy(), np.zeros(len(correlation), bool)
    for number in range(len(unexplained)):
        if (variance := unexplained[number, number]) > REPEATED:
            is_distinct[number] = True
            unexplained -= np.outer(unexplained[number], unexplained[number]) / variance
    return is_distinct


def _drop_out(levels: Array, is_live: Array) -> Array:
    loudest = levels[..., is_live].max(axis=2, keepdims=True)
    return ((loudest > SILENCE) & (levels < CUT_OFF)).any(axis=(0, 1))


def _energies(microphones: Microphones, rate: float, per_hop: int, hops: range | None = None) -> Array:
    """(hops, per_hop, microphones), in so many equal parts of each hop."""
    hop, energies = microphones.hop, []
    lag = int(np.clip(rate / (2 * VOICE_HERTZ), 1, hop))
    for first, end in microphones.spans(hops):
        samples = microphones.read(first - 1, end)
        energies.append(np.empty((end - first, per_hop, len(samples))))
        for i, own in enumerate(samples):
            differences = (own[hop:] - own[hop - lag : -lag]).reshape(-1, hop)
            parts = differences[:, : hop - hop % per_hop].reshape(end - first, per_hop, -1)
            energies[-1][..., i] = np.einsum("hpt,hpt->hp", parts, parts)
    return np.concatenate(energies)


def _lags(microphones: Microphones, rate: float, ticks: Array) -> tuple[Array, Array]:
    """By how many samples each is behind the liveliest, and whether it hears the same sounds at all.

    The instants at which its energy rises are compared, in the liveliest part of the recording.
    """
    hop, activity = microphones.hop, np.abs(changes(ticks.sum(axis=1)))
    leader, count = activity.sum(axis=0).argmax(), min(HOPS_COMPARED, len(ticks))
    first = int(np.convolve(activity.sum(axis=1), np.ones(count), "valid").argmax())
    per_hop = min(INSTANTS_PER_HOP, hop)
    energies = _energies(microphones, rate, per_hop, range(first, first + count)).reshape(count * per_hop, -1)
    rises = np.sign(np.diff(energies.T), dtype=np.float32)
    reach = int(MOST_DELAY * len(energies))
    lags, size = np.arange(-reach, reach + 1), scipy.fft.next_fast_len(len(energies) + reach, real=True)
    spectra = scipy.fft.rfft(rises, size)
    correlations = scipy.fft.irfft(spectra * spectra[leader].conj(), size)[:, lags]
    heights = np.maximum(correlations - CHANCE_PEAK * correlations.std(axis=1, keepdims=True), 0)
    heights *= np.abs(lags - lags[heights.argmax(axis=1), None]) <= NEAR_INSTANTS
    heights[leader] = 0
    is_related = heights.any(axis=1)
    centres = np.rint(heights @ lags / np.where(is_related, heights.sum(axis=1), 1))
    centres[np.abs(centres) < LEAST_DELAY] = 0
    return np.rint(centres * hop / per_hop).astype(int), is_related
