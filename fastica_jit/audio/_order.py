"""One order of the sources in all bins, which steps cannot bring about once the sources are apart.

A source's share of a bin's power changes over time much as it does in other bins, and most like that in its
neighbours (Sawada, Araki and Makino, 2007). Two sources are swapped, in single bins or in a whole range of
bands, wherever that makes their shares more like those in the other bins.
"""

import numpy as np

from .._core.linalg import all_pairs
from .._core.types import Array
from .._kernels.sets.numbers import LANES, Numbers
from ..methods._sets.stack import Stack

BAND_OCTAVES, LOWEST_PITCH = 1 / 3, 200.0
"""Bands divide log2(1 + frequency / LOWEST_PITCH) evenly. That is in Hz."""
NEAR_OCTAVES = 0.5
"""One band's say in the order of another is exp(-octaves between them / NEAR_OCTAVES).

It must fade quickly: a voice's hisses and its vowels are loud at different times.
"""
MOST_ROUNDS, FEW = 12, 0.01
"""It ends sooner once a round swaps no more than that share of the bins."""


def put_in_one_order(stack: Stack, w: Numbers, bin_width: float) -> None:
    """Swap rows of w in place."""
    n_bins = stack.n_sets
    shares = _shares(stack, w)[:n_bins]
    octaves = np.log2(1 + np.arange(n_bins, dtype=np.float32) * np.float32(bin_width / LOWEST_PITCH))
    _, firsts, bands = np.unique(octaves // BAND_OCTAVES, return_index=True, return_inverse=True)
    say = np.exp(-np.abs(octaves[firsts, None] - octaves[firsts]) / NEAR_OCTAVES)
    members = np.float32(bands == np.arange(len(firsts))[:, None])
    with_itself = shares @ shares.mT
    order = np.tile(np.arange(shares.shape[1]), (n_bins, 1))
    for _ in range(MOST_ROUNDS):
        totals = np.tensordot(members, shares, 1)
        gains, pairs = _best_swaps(_likeness_of_ranges(totals, say))
        gains[0, -1] = 0  # all bands: nothing but rounding
        if gains.max() > 0:
            low, high = np.unravel_index(gains.argmax(), gains.shape)
            (bins,) = np.nonzero((low <= bands) & (bands < high))
            pairs, is_last = np.broadcast_to(pairs[low, high], (len(bins), 2)), False
        else:
            expected = np.tensordot(say, totals, 1)
            gains, pairs = _best_swaps(shares @ expected[bands].mT - with_itself)
            (bins,) = np.nonzero(gains > 0)
            pairs, is_last = pairs[bins], len(bins) <= FEW * n_bins
        for each in shares, order, with_itself, with_itself.mT:
            each[bins[:, None], pairs] = each[bins[:, None], pairs[:, ::-1]]
        if is_last:
            break
    filters = w.values[..., :n_bins]
    filters[:] = np.take_along_axis(filters, order.T[None, :, None], axis=1)


def _shares(stack: Stack, w: Numbers) -> Array:
    """(bins, sources, frames), less their means over time."""
    powers, of_floor = stack.powers(w, np.arange(stack.n_blocks))
    of_floor = of_floor.reshape(len(of_floor), -1, LANES).swapaxes(0, 1)
    powers = (powers + of_floor[:, None]).transpose(0, 3, 2, 1).reshape(stack.n_lanes, -1, stack.length)
    average = np.full((stack.length, 1), 1 / stack.length, np.float32)
    powers /= np.tensordot(powers, average, 1)
    powers /= np.einsum("bst->bt", powers)[:, None]
    powers -= np.tensordot(powers, average, 1)
    return powers


def _likeness_of_ranges(totals: Array, say: Array) -> Array:
    """[low, high, i, j]: of source i in the bands from low up to high, and source j in all others."""
    n_bands, k, _ = totals.shape
    rows = totals.reshape(n_bands * k, -1)
    between = (rows @ rows.T).reshape(n_bands, k, n_bands, k).swapaxes(1, 2) * say[..., None, None]
    below = np.zeros((n_bands + 1, n_bands + 1, k, k))
    below[1:, 1:] = between.cumsum(axis=0).cumsum(axis=1)
    squares, with_all = below.diagonal().transpose(2, 0, 1), below[:, -1]
    within = squares + squares[:, None] - below - below.swapaxes(0, 1)
    is_range = np.tri(n_bands + 1, k=-1, dtype=bool).T[..., None, None]
    return (with_all - with_all[:, None] - within) * is_range


def _best_swaps(likeness: Array) -> tuple[Array, Array]:
    """For each of these matrices, the most that swapping two rows adds to its trace, and their numbers."""
    pairs = all_pairs(likeness.shape[-1])
    i, j = pairs.T
    gains = likeness[..., i, j] + likeness[..., j, i] - likeness[..., i, i] - likeness[..., j, j]
    return gains.max(axis=-1), pairs[gains.argmax(axis=-1)]
