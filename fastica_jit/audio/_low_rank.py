"""The source model of ILRMA (Kitamura, Ono, Sawada, Kameoka and Saruwatari, 2016)."""

from collections.abc import Sequence

import numpy as np

from .._core.types import Array
from .._kernels.sets import low_rank
from .._kernels.sets.numbers import LANES, Numbers
from ..methods._sets.stack import Powers, Stack

LEAK = 0.01
"""A basis starts at this level outside its band. From 0 it could never grow."""


class LowRank:
    """A source's variance is a sum of a few spectra, the bases, each with a loudness of its own."""

    def __init__(self, stack: Stack, w: Numbers, edges: Sequence[int]) -> None:
        """It starts as one basis for each band, whose `edges` are blocks. Random bases lose several dB."""
        self._stack = stack
        k, n_bases = w.values.shape[1], len(edges) + 1
        n_vectors = k * stack.length * (2 * stack.n_blocks + 2 * n_bases * len(stack.block_spans))
        stack.runtime.budget.reserve(4 * (n_vectors * LANES + k * n_bases * stack.n_lanes), "ILRMA's model")
        self.groups = np.arange(stack.n_blocks)
        bands = np.searchsorted(edges, self.groups, side="right")
        levels = np.where(bands == np.arange(n_bases)[:, None], 1, LEAK).astype(np.float32)
        of_samples, of_floor = stack.powers(w, self.groups)
        average = np.full(LANES, 1 / LANES, np.float32)
        powers = (of_samples @ average).T + of_floor.reshape(-1, 1, stack.n_blocks, LANES) @ average
        activations = powers @ (levels / levels.sum(axis=1, keepdims=True)).T
        bases = np.tile(levels.repeat(LANES, axis=1), (k, 1, 1))
        self.factors = low_rank.Factors(bases, np.ascontiguousarray(activations.mT))

    def weigh(self, powers: Powers) -> Array:
        """Fit the bases and their activations to the present powers first, which lowers the loss too."""
        stack, factors = self._stack, self.factors

        def update(span: tuple[int, int]) -> Array:
            sums = np.zeros((*factors.activations.shape, 2, LANES), np.float32)
            low_rank.update_bases(*span, *powers, factors, np.empty(sums.shape[2:], np.float32), sums)
            return sums @ np.ones(LANES, np.float32)

        sums = stack.runtime.fold(update, stack.block_spans, np.add, numbers=1)
        growth = sums[..., 0] / sums[..., 1]
        np.maximum(factors.activations * growth, low_rank.LEAST_FACTOR, out=factors.activations)
        weights = powers.of_samples
        stack.runtime.each(lambda span: low_rank.weigh(span[0], span[1], factors, weights), stack.block_spans)
        return weights
