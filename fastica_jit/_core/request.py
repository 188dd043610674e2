"""The pass contract: what may be asked of any `Recording` and of any `Samples`.

Each request carries its own definition, `evaluate`, written for any array namespace. Back ends run that on
blocks of rows, unless a kernel computes the same.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from .._compiler.formulas import formula
from .block import Block
from .types import Array

Reduce = Callable[["Request[Any]"], Any]


class Request[Sums](ABC):
    """What one pass shall compute."""

    @abstractmethod
    def evaluate(self, block: Block) -> Sums:
        """The answer for one block, which has at least one row."""

    def merge(self, earlier: Any, later: Any) -> Sums:
        """The answer for two stretches of rows, one after the other."""
        if isinstance(earlier, tuple):
            return cast(Sums, type(earlier)(*map(operator.add, earlier, later)))
        return earlier + later

    def in_basis(self, basis: Array, reduce: Reduce) -> Sums:
        """The answer for the rows basis @ z, given a way to `reduce` over z. Most can save the product."""
        return reduce(Projected(Projection(np.zeros(basis.shape[1]), basis), self))

    @property
    def height(self) -> int:
        """How many numbers the pass derives from each row, so that back ends can size their blocks."""
        return 0

    def answer_size(self, width: int) -> int:
        """About how many numbers the answer has, for rows of this width."""
        return max(self.height, 1) * width


@formula
def balance(matrix: Array) -> tuple[Array, Array]:
    sizes = np.abs(matrix).sum(axis=0)
    scale = np.where(sizes > 0, sizes, 1.0)
    return scale, matrix / scale


@dataclass(frozen=True)
class Projection:
    """z = matrix @ (row - mean) + offset, rounded to `precision`. The subtraction is always in float64."""

    mean: Array
    matrix: Array
    precision: type = np.float64
    benign: bool = False
    """Whether the product cancels so little that it may itself be computed in that precision."""
    offset: Array | None = None

    @property
    def arithmetic(self) -> type:
        return self.precision if self.benign else np.float64

    @cached_property
    def balanced(self) -> tuple[Array, Array]:
        """The matrix as a scale for each column and the rest, which keeps both within float32's range."""
        scale, rest = balance(self.matrix)
        return scale, rest.astype(self.arithmetic, copy=False)

    def __call__(self, block: Block) -> Any:
        block = block.rounded_to(np.float64)
        centred = block.rows - block.put(self.mean)
        matrix = self.matrix
        if self.arithmetic is not np.float64:
            scale, matrix = self.balanced
            centred *= block.put(scale)
            block = block.holding(centred).rounded_to(self.arithmetic)
            centred = block.rows
        z = centred @ block.put(matrix).T
        if self.offset is not None:
            z += block.put(self.offset)
        return block.holding(z).rounded_to(self.precision).rows


@dataclass(frozen=True)
class Removal:
    """row - mixing @ sources(row), computed in float64. A column that no source reaches keeps its bits."""

    sources: Projection
    mixing: Array
    precision: type = np.float64
    """Of the result, where a kernel writes it."""

    def __call__(self, block: Block) -> Any:
        block = block.rounded_to(np.float64)
        return block.rows - self.sources(block) @ block.put(self.mixing).T


@dataclass(frozen=True)
class Projected[Sums](Request[Sums]):
    """`request`, on rows that are projected on the way and not kept."""

    projection: Projection
    request: Request[Sums]

    def evaluate(self, block: Block) -> Sums:
        return self.request.evaluate(block.holding(self.projection(block)))

    def merge(self, earlier: Sums, later: Sums) -> Sums:
        return self.request.merge(earlier, later)

    @property
    def height(self) -> int:
        return max(self.request.height, len(self.projection.matrix))

    def answer_size(self, width: int) -> int:
        return self.request.answer_size(len(self.projection.matrix))
