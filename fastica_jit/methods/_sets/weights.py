"""How much each part of a recording counts in IVA.

The model lets a source's variance follow its loudness, so a faint stretch has as much say as a loud one. But
silence says nothing of the sources, a channel that drops out passes for a perfect separation, and a burst
decides the whitening. So dropouts and bursts are turned down in all channels, and a stretch then counts by
how much sound it has.

Each stretch is made of a few ticks, and a level is a tick's energy over its channel's usual one.
"""

from typing import NamedTuple, Self

import numpy as np

from ..._core.types import Array

USUAL = 0.75
"""The quantile of a channel's sound that is its usual energy. Bursts lie above it."""
SILENCE, FAINT, BURST = 1e-3, 2e-2, 20.0
"""Levels of the loudest channel. Past each of them, what counts falls as the square."""
FAINT_SHARE = 0.3
"""All faint stretches together count for this share of the loud ones. They may hold a source, or noise."""
STEADY_SOUND = 2 * SILENCE
"""The share of a steady level that counts as sound. So it is silence from half the usual energy down."""
HISS, CUT_OFF = 3e-2, 1e-6
"""A channel has dropped out below these shares of the loudest one's level: if it is steady, and in any case.

A faint channel that follows the others is only far from their source.
"""
TINY = 1e-12
"""Stands in for 0."""


class Weights(NamedTuple):
    gains: Array
    """(stretches, ticks): factors for the samples."""
    shares: Array
    """From 0 to 1: how much each stretch counts."""

    @classmethod
    def of(cls, levels: Array, liveliness: Array, may_be_source: Array, burst: float = BURST) -> Self:
        """From `levels` (stretches, ticks, channels).

        `liveliness` (stretches, channels) goes from 0 for steady noise to 1 for sound. A burst in a stretch
        that `may_be_source` is turned down no further than to the usual level.
        """
        loudest = np.maximum(levels.max(axis=2), TINY)
        of_bursts = np.maximum((burst / loudest) ** 2, may_be_source[:, None] / np.sqrt(loudest))
        gains = np.clip(np.minimum(of_bursts, _presence(levels, liveliness) ** 2), TINY**0.5, 1)
        gains = _least_nearby(gains.ravel()).reshape(gains.shape)
        left = np.mean(levels * gains[..., None] ** 2, axis=1)
        sounds = np.max(left * (liveliness + STEADY_SOUND), axis=1)
        audible = np.minimum(sounds / SILENCE, 1) ** 2
        loud = audible * np.minimum(left.max(axis=1) / FAINT, 1) ** 2
        faint = audible - loud
        return cls(gains, loud + faint * min(1, FAINT_SHARE * loud.sum() / (faint.sum() + TINY)))


def draw(shares: Array, fewest: int, most: float = np.inf) -> Array:
    """The numbers of some stretches, evenly spread, each with a chance in proportion to its share."""
    shares = shares + TINY
    chances = np.minimum(shares / np.sort(shares)[-min(fewest, len(shares))], 1)
    chances *= min(1, most / chances.sum())
    return np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))


def _presence(levels: Array, liveliness: Array) -> Array:
    """For each tick, 1; or less if a channel has dropped out. If one mostly has, each has its own source."""
    loudest = levels.max(axis=2)
    nearby = _least_nearby(_least_nearby(liveliness))  # a dropout has lively edges
    least = loudest[..., None] * (HISS * (CUT_OFF / HISS) ** nearby)[:, None]
    presence = np.minimum((levels + TINY) / (least + TINY), 1).min(axis=2)
    is_the_rule = np.average(presence**2, weights=np.minimum(loudest, 1) + TINY) < 0.5
    return np.ones_like(presence) if is_the_rule else presence


def _least_nearby(values: Array) -> Array:
    padded = np.concatenate([values[:1], values, values[-1:]])
    return np.minimum(np.minimum(padded[:-2], values), padded[2:])
