"""Requests for sums of products of the columns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .block import Block
from .linalg import are_among, congruent
from .request import Reduce, Request
from .types import Array

LEVEL_ROWS = 8
"""Rows in each group that a `Survey` checks for holding a single value."""


class MomentSums(NamedTuple):
    n: int
    total: Array
    products: Array

    @property
    def mean(self) -> Array:
        return self.total / self.n

    @property
    def covariance(self) -> Array:
        return self.products / self.n - np.outer(self.mean, self.mean)


@dataclass(frozen=True)
class Moments(Request[MomentSums]):
    """Sums of z and z z', for rows of a moderate size."""

    def evaluate(self, block: Block) -> MomentSums:
        z = block.rounded_to(np.float64).rows
        return MomentSums(z.shape[0], block.answer(block.xp.sum(z, axis=0)), block.answer(z.T @ z))

    def in_basis(self, basis: Array, reduce: Reduce) -> MomentSums:
        n, total, products = reduce(self)
        return MomentSums(n, basis @ total, congruent(products, basis))

    def answer_size(self, width: int) -> int:
        return width**2


class SurveySums(NamedTuple):
    n: int
    total: Array
    products: Array
    peak: Array
    level: Array
    """For each column, how many groups of LEVEL_ROWS hold a single value."""
    picked: list[Array]


@dataclass(frozen=True)
class Survey(Request[SurveySums]):
    """Sums of x and x x', and max |x|, for x = (row - shift) * scale: moments at any offset and size."""

    shift: Array
    scale: Array
    picks: Array | None = None
    """The sorted numbers of rows to bring along as they are, which saves reading them again."""

    def evaluate(self, block: Block) -> SurveySums:
        xp, picked = block.xp, self.picked(block)
        block = block.rounded_to(np.float64)
        x = _standardised(block, self.shift, self.scale)
        peak = xp.maximum(xp.max(x, axis=0), -xp.min(x, axis=0))
        sums = xp.sum(x, axis=0), self._products(xp, x), peak, _count_level_groups(xp, x)
        total, products, peak, level = map(block.answer, sums)
        return SurveySums(x.shape[0], total, products, peak, level, picked)

    def picked(self, block: Block) -> list[Array]:
        return [] if self.picks is None else [block.select(are_among(block.index, self.picks))]

    def merge(self, earlier: SurveySums, later: SurveySums) -> SurveySums:
        return super().merge(earlier, later)._replace(peak=np.maximum(earlier.peak, later.peak))

    def answer_size(self, width: int) -> int:
        return width**2

    def _products(self, xp: Any, x: Any) -> Any:
        return x.T @ x


class ColumnSurvey(Survey):
    """A `Survey` with only the diagonal of x x', for data too wide for the whole."""

    def answer_size(self, width: int) -> int:
        return 4 * width

    def _products(self, xp: Any, x: Any) -> Any:
        return xp.sum(x * x, axis=0)


def _standardised(block: Block, shift: Array, scale: Array) -> Any:
    x = block.rows - block.put(shift)
    x *= block.put(scale)  # in place, since fresh memory costs more than the product
    return x


def _count_level_groups(xp: Any, x: Any) -> Any:
    n_groups = x.shape[0] // LEVEL_ROWS
    groups = xp.reshape(x[: n_groups * LEVEL_ROWS, :], (n_groups, LEVEL_ROWS, x.shape[1]))
    is_level = xp.all(groups == groups[:, :1, :], axis=1)
    return xp.sum(xp.astype(is_level, xp.int64), axis=0)


class Average(NamedTuple):
    n: int
    mean: Array


@dataclass(frozen=True)
class Mean(Request[Average]):
    """The mean row. Only differences are summed, so that of a constant column is exact."""

    def evaluate(self, block: Block) -> Average:
        rows = block.rounded_to(np.float64).rows
        first = rows[0, :]
        return Average(rows.shape[0], block.answer(first + block.xp.mean(rows - first, axis=0)))

    def merge(self, earlier: Average, later: Average) -> Average:
        n = earlier.n + later.n
        return Average(n, earlier.mean + (later.mean - earlier.mean) * (later.n / n))


@dataclass(frozen=True)
class Power(Request[Array]):
    """The sum of x x' basis, for x = (row - shift) * scale, without forming x x'."""

    shift: Array
    scale: Array
    basis: Array

    def evaluate(self, block: Block) -> Array:
        x = _standardised(block, self.shift, self.scale)
        return block.answer(x.T @ (x @ block.put(self.basis)))

    @property
    def height(self) -> int:
        return self.basis.shape[1]


@dataclass(frozen=True)
class Weighted(Request[Array]):
    """The sum of x weights[row number], for x = (row - shift) * scale."""

    shift: Array
    scale: Array
    weights: Array

    def evaluate(self, block: Block) -> Array:
        block = block.rounded_to(np.float64)
        x = _standardised(block, self.shift, self.scale)
        return block.answer(x.T @ block.put(self.weights[block.index]))

    @property
    def height(self) -> int:
        return self.weights.shape[1]


@dataclass(frozen=True)
class Fourth(Request[Array]):
    """The sum of q q', where q holds z_i z_j for j <= i and then z: all moments up to the fourth."""

    width: int

    def evaluate(self, block: Block) -> Array:
        z = block.rows
        pairs = [z[:, i : i + 1] * z[:, : i + 1] for i in range(self.width)]
        q = block.xp.concat([*pairs, z], axis=1)
        return block.answer(q.T @ q)

    @property
    def size(self) -> int:
        """The length of q."""
        return self.width * (self.width + 3) // 2

    @property
    def height(self) -> int:
        return self.width**2 // 16  # less than q's, since longer blocks make up for the large answer

    def answer_size(self, width: int) -> int:
        return self.size**2
