"""The request of a mixture of ICA models, in which each row counts for each model by its posterior."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .block import Block
from .grid import Table, cells_by_component
from .request import Request
from .types import Array


class PosteriorSums(NamedTuple):
    log_likelihood: Array
    counts: Array
    """(models,): the sums of the posteriors."""
    sums: Array
    """A row for each component of each model, weighted by that model's posterior."""


@dataclass(frozen=True)
class Posterior(Request[PosteriorSums]):
    """For y = w z - centres, with log p(z, model) = its log_peak - the sum of G(y) over its components.

    The sums are those of g(y) (z', 1); or, if that is wanted, the histograms of y on the table's grid.
    """

    w: Array
    """The filters of one model after the other."""
    centres: Array
    contrast: Table
    log_peaks: Array
    wants_histograms: bool = False

    def evaluate(self, block: Block) -> PosteriorSums:
        xp, z = block.xp, block.rows
        y = block.put(self.w) @ z.T - block.put(self.centres)[:, None]
        g, _, value = self.contrast.terms(xp, y)
        by_model = len(self.log_peaks), -1, z.shape[0]
        log_joint = block.put(self.log_peaks)[:, None] - xp.sum(xp.reshape(value, by_model), axis=1)
        log_likelihood, posteriors = posteriors_of(xp, log_joint)
        weights = xp.repeat(posteriors, len(self.w) // len(self.log_peaks), axis=0)
        if self.wants_histograms:
            sums = _histograms(block, y, weights, self.contrast.pieces.shape[1])
        else:
            sums = (weights * g) @ xp.concat([z, xp.ones_like(z[:, :1])], axis=1)
        total = xp.sum(block.holding(log_likelihood).rounded_to(np.float64).rows, keepdims=True)
        return PosteriorSums(*map(block.answer, (total, xp.sum(posteriors, axis=1), sums)))

    @property
    def height(self) -> int:
        return 3 * len(self.w)

    def answer_size(self, width: int) -> int:
        return len(self.w) * (self.contrast.pieces.shape[1] if self.wants_histograms else width)


def posteriors_of(xp: Any, log_joint: Any) -> tuple[Any, Any]:
    """From (models, rows): each row's log likelihood, and the probability of each model there."""
    largest = xp.max(log_joint, axis=0)
    joint = xp.exp(log_joint - largest)
    total = xp.sum(joint, axis=0)
    return largest + xp.log(total), joint / total


def _histograms(block: Block, y: Any, weights: Any, n_cells: int) -> Any:
    cells = block.to_host(cells_by_component(block.xp, y, n_cells))
    counts = np.bincount(cells, block.to_host(weights).ravel(), y.shape[0] * n_cells)
    return block.put(counts.reshape(-1, n_cells), np.float64)
