"""Requests about the components y = w z."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .block import Block
from .contrast import Contrast, modulus_terms
from .grid import cells_by_component
from .linalg import congruent, overlaps, product
from .request import Reduce, Request
from .types import Array


@dataclass(frozen=True)
class _OnComponents[Sums](Request[Sums]):
    w: Array
    """One filter in each row. There may be any number of them."""

    def components(self, block: Block) -> Any:
        return block.put(self.w) @ block.rows.T

    def in_basis(self, basis: Array, reduce: Reduce) -> Sums:
        return self._recombined(reduce(replace(self, w=product(self.w, basis))), basis)

    @property
    def height(self) -> int:
        return len(self.w)

    @abstractmethod
    def _recombined(self, sums: Sums, basis: Array) -> Sums:
        """The same sums, with basis @ z wherever they hold z."""


class ScoreSums(NamedTuple):
    n: int
    gz: Array
    dg: Array
    value: Array


@dataclass(frozen=True)
class Score(_OnComponents[ScoreSums]):
    """Sums of g(y) z', g'(y) and G(y)."""

    contrast: Contrast

    def evaluate(self, block: Block) -> ScoreSums:
        g, dg, value = self.contrast.terms(block.xp, self.components(block))
        sums = g @ block.rows, block.xp.sum(dg, axis=1), block.xp.sum(value, axis=1)
        return ScoreSums(block.rows.shape[0], *map(block.answer, sums))

    def _recombined(self, sums: ScoreSums, basis: Array) -> ScoreSums:
        return sums._replace(gz=overlaps(sums.gz, basis))


class CoarseScore(Score):
    """The same, where each y and each g(y) may be off by about 1e-4."""


class ComplexSums(NamedTuple):
    n: int
    gz: Array
    """In real form, like w."""
    slopes: Array
    """(3, m): the derivative by y, and the real and imaginary parts of that by conj(y)."""


@dataclass(frozen=True)
class ComplexScore(_OnComponents[ComplexSums]):
    """`Score` for G(|y|), where each pair of filters in w gives the real and imaginary parts of one y."""

    contrast: Contrast

    def evaluate(self, block: Block) -> ComplexSums:
        xp = block.xp
        y = self.components(block)
        real, imag = y[::2, :], y[1::2, :]
        h, direct, cross = modulus_terms(self.contrast, xp, real, imag)
        g = xp.reshape(xp.stack([h * real, h * imag], axis=1), y.shape)
        slopes = xp.stack([direct, cross * (real * real - imag * imag), cross * 2 * real * imag])
        return ComplexSums(y.shape[1], block.answer(g @ block.rows), block.answer(xp.sum(slopes, axis=2)))

    def _recombined(self, sums: ComplexSums, basis: Array) -> ComplexSums:
        return sums._replace(gz=sums.gz @ basis.T)


class CurvatureSums(NamedTuple):
    slopes: Array
    common: Array


@dataclass(frozen=True)
class Curvature(_OnComponents[CurvatureSums]):
    """Sums of g'(y_i) y_j^2, and of z z' times the mean g'(y_i) of all components."""

    contrast: Contrast

    def evaluate(self, block: Block) -> CurvatureSums:
        y = self.components(block)
        _, dg, _ = self.contrast.terms(block.xp, y)
        common = (block.xp.mean(dg, axis=0) * block.rows.T) @ block.rows
        return CurvatureSums(block.answer(dg @ (y * y).T), block.answer(common))

    def answer_size(self, width: int) -> int:
        return len(self.w) ** 2 + width**2

    def _recombined(self, sums: CurvatureSums, basis: Array) -> CurvatureSums:
        return sums._replace(common=congruent(sums.common, basis))


@dataclass(frozen=True)
class Slopes(_OnComponents[Array]):
    """The first of those alone."""

    contrast: Contrast

    def evaluate(self, block: Block) -> Array:
        y = self.components(block)
        return block.answer(self.contrast.terms(block.xp, y)[1] @ (y * y).T)

    def answer_size(self, width: int) -> int:
        return len(self.w) ** 2

    def _recombined(self, sums: Array, basis: Array) -> Array:
        return sums


@dataclass(frozen=True)
class Histogram(_OnComponents[Array]):
    """How many of each y_i fall in each cell of the grid."""

    n_cells: int

    def evaluate(self, block: Block) -> Array:
        cells = cells_by_component(block.xp, self.components(block), self.n_cells)
        return block.xp.reshape(block.count(cells, len(self.w) * self.n_cells), (-1, self.n_cells))

    def answer_size(self, width: int) -> int:
        return len(self.w) * self.n_cells

    def _recombined(self, sums: Array, basis: Array) -> Array:
        return sums
