"""Telling sound from noise by how its energy changes from hop to hop.

Energies have the shape (hops, microphones), and `ticks` are those of their parts: (hops, ticks, microphones).
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._core.types import Array
from ..methods._sets.weights import BURST, TINY, USUAL, Weights

STEADY, LIVELY = 1.0, 4.0
"""In dB. Noise changes by less than the first, and speech by about the second."""
PHRASE_HOPS = 9
"""What is loud and lively in most of that time, about a second, is a voice and no burst."""
ACTIVE, TOGETHER = 0.25, 0.5
"""A share of the liveliest microphone's changes; and the correlation between the changes of two."""


def changes(energies: Array) -> Array:
    """From -1 for a lively fall since the hop before, through 0 if steady, to 1 for such a rise."""
    decibels = 10 * np.log10(_positive(energies))
    steps = np.diff(decibels, axis=0, prepend=decibels[:1])
    return np.sign(steps) * np.clip((np.abs(steps) - STEADY) / (LIVELY - STEADY), 0, 1)


def usual(ticks: Array) -> Array:
    """Each microphone's energy in a tick. Silence has no vote, nor have pops unless they are the rule."""
    medians = np.sort(ticks, axis=1)[:, ticks.shape[1] // 2]
    return np.maximum(_lively_quantile(medians, USUAL), _lively_quantile(ticks.mean(axis=1), 0.5))


def weights_of(levels: Array) -> Weights:
    """For `ticks` over the usual ones."""
    of_hops = levels.mean(axis=1)
    sizes = np.abs(changes(of_hops))
    liveliness = np.maximum(sizes, np.roll(sizes, -1, axis=0))
    is_loud = np.any(of_hops * liveliness > BURST / 4, axis=1)
    is_phrase = 2 * _nearby(is_loud).sum(axis=1) > PHRASE_HOPS
    return Weights.of(levels, liveliness, _nearby(is_phrase).max(axis=1))


def are_live(energies: Array) -> Array:
    """The microphones whose energy changes together with another's. Failing any, those where it changes."""
    rises = changes(energies)
    products = rises.T @ rises
    activity = products.diagonal()
    is_active = activity >= ACTIVE * activity.max()
    together = (products > TOGETHER * np.sqrt(np.outer(activity, activity))) & is_active
    has_partner = is_active & (together.sum(axis=1) > 1)
    return has_partner if has_partner.any() else is_active


def _lively_quantile(energies: Array, quantile: float) -> Array:
    """Each change has a vote, which goes to its louder side."""
    rises = changes(energies)
    votes = np.maximum(rises, 0) ** 2 + np.minimum(np.roll(rises, -1, axis=0), 0) ** 2 + TINY
    order, columns = energies.argsort(axis=0), np.arange(energies.shape[1])
    totals = votes[order, columns].cumsum(axis=0)
    return _positive(energies)[order[np.argmax(totals >= quantile * totals[-1], axis=0), columns], columns]


def _nearby(values: Array) -> Array:
    return sliding_window_view(np.pad(values, PHRASE_HOPS // 2), PHRASE_HOPS)


def _positive(energies: Array) -> Array:
    return energies + TINY**2 * (energies.mean(axis=0) + TINY)
