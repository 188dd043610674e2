"""The interface between solvers and back ends.

A solver never sees the samples. It hands a `Request` to `reduce`, which makes one pass and returns
a few small float64 sums. Each request carries its own definition, `evaluate`, written for any array
namespace; back ends run that on blocks of rows unless they have a kernel that computes the same.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from ._contrasts import Contrast, grid_cell, modulus_terms
from ._types import Array

Sums = TypeVar("Sums")

LEVEL_ROWS = 8
"""Rows in each group that `Moments` checks for holding a single value."""


@dataclass(frozen=True)
class Block:
    """Some rows of the data, in the namespace `xp`."""

    xp: Any
    rows: Any
    index: Array
    """Each row's number in the whole input. Masked and omitted rows leave gaps."""
    to_host: Callable[[Any], Array] = np.asarray

    def put(self, array: Array) -> Any:
        """`array` beside the rows, in their precision."""
        return self.xp.asarray(array, dtype=self.rows.dtype, device=self.rows.device)

    def get(self, array: Any) -> Array:
        """A small result, in NumPy and float64."""
        return self.to_host(array).astype(np.float64)

    def widened(self) -> Block:
        return self.holding(self.xp.astype(self.rows, self.xp.float64, copy=False))

    def holding(self, rows: Any) -> Block:
        return Block(self.xp, rows, self.index, self.to_host)

    def select(self, mask: Array) -> Array:
        """The rows where `mask` holds, in NumPy."""
        if self.xp is np:  # `take` would first copy all rows, unless they are contiguous
            return self.rows[mask]
        positions = self.xp.asarray(np.flatnonzero(mask), device=self.rows.device)
        return self.to_host(self.xp.take(self.rows, positions, axis=0))


class Request(ABC, Generic[Sums]):
    """What one pass shall compute."""

    @abstractmethod
    def evaluate(self, block: Block) -> Sums:
        """The answer for one block, which has at least one row."""

    def merge(self, earlier: Any, later: Any) -> Sums:
        """The answer for two stretches of rows, one after the other."""
        if isinstance(earlier, tuple):
            return cast(Sums, type(earlier)(*(a + b for a, b in zip(earlier, later))))
        return earlier + later

    @property
    def height(self) -> int:
        """How many numbers the pass derives from each row, so that back ends can size their blocks."""
        return 0


class MomentSums(NamedTuple):
    n: int
    total: Array
    products: Array
    peak: Array
    level: Array | int = 0
    """For each column, how many groups of LEVEL_ROWS hold a single value. Only counted if x is shifted."""


@dataclass(frozen=True)
class Moments(Request[MomentSums]):
    """Sums of x and x x', and max |x|, for x = (row - shift) * scale. No shift means x = row."""

    shift: Array | None = None
    scale: Array | None = None
    diagonal: bool = False
    """Only the diagonal of x x', for data too wide for the whole."""

    def evaluate(self, block: Block) -> MomentSums:
        block, xp = block.widened(), block.xp
        x = block.rows
        level: Array | int = 0
        if self.shift is not None and self.scale is not None:
            x = (x - block.put(self.shift)) * block.put(self.scale)
            level = block.get(_count_level_groups(xp, x))
        products = xp.sum(x * x, axis=0) if self.diagonal else x.T @ x
        total, peak = xp.sum(x, axis=0), xp.max(xp.abs(x), axis=0)
        return MomentSums(x.shape[0], block.get(total), block.get(products), block.get(peak), level)

    def merge(self, earlier: MomentSums, later: MomentSums) -> MomentSums:
        return super().merge(earlier, later)._replace(peak=np.maximum(earlier.peak, later.peak))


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
        rows = block.widened().rows
        first = rows[0, :]
        return Average(rows.shape[0], block.get(first + block.xp.mean(rows - first, axis=0)))

    def merge(self, earlier: Average, later: Average) -> Average:
        n = earlier.n + later.n
        return Average(n, earlier.mean + (later.mean - earlier.mean) * (later.n / n))


@dataclass(frozen=True)
class _OnComponents(Request[Sums]):
    """A request about y = w z, for any number of rows in w."""

    w: Array

    def components(self, block: Block) -> Any:
        return block.put(self.w) @ block.rows.T

    @property
    def height(self) -> int:
        return len(self.w)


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
        return ScoreSums(block.rows.shape[0], *map(block.get, sums))


class ComplexSums(NamedTuple):
    n: int
    gz: Array
    """In real form, like w."""
    slopes: Array
    """(3, m): the derivative by y, and the real and imaginary parts of that by conj(y)."""


@dataclass(frozen=True)
class ComplexScore(_OnComponents[ComplexSums]):
    """`Score` for G(|y|), where each pair of rows in w gives the real and imaginary parts of one y."""

    contrast: Contrast

    def evaluate(self, block: Block) -> ComplexSums:
        xp, y = block.xp, self.components(block)
        real, imag = y[::2, :], y[1::2, :]
        h, direct, cross = modulus_terms(self.contrast, xp, real, imag)
        g = xp.reshape(xp.stack([h * real, h * imag], axis=1), y.shape)
        slopes = xp.stack([direct, cross * (real * real - imag * imag), cross * 2 * real * imag])
        return ComplexSums(y.shape[1], block.get(g @ block.rows), block.get(xp.sum(slopes, axis=2)))


@dataclass(frozen=True)
class Fourth(Request[Array]):
    """The sum of q q', where q holds z_i z_j for j <= i and then z: all moments up to the fourth."""

    width: int

    def evaluate(self, block: Block) -> Array:
        xp, z = block.xp, block.rows
        q = xp.concat([*(z[:, i : i + 1] * z[:, : i + 1] for i in range(self.width)), z], axis=1)
        return block.get(q.T @ q)

    @property
    def height(self) -> int:
        return self.width**2 // 16  # less than q's, since longer blocks make up for the large answer


@dataclass(frozen=True)
class Curvature(_OnComponents[Array]):
    """Sums of g'(y_i) y_j^2."""

    contrast: Contrast

    def evaluate(self, block: Block) -> Array:
        y = self.components(block)
        return block.get(self.contrast.terms(block.xp, y)[1] @ (y * y).T)


@dataclass(frozen=True)
class Histogram(_OnComponents[Array]):
    """How many of each y_i fall in each cell of the grid."""

    n_cells: int

    def evaluate(self, block: Block) -> Array:
        xp, size = block.xp, len(self.w) * self.n_cells
        bounds = xp.arange(size + 1, device=block.rows.device)
        cells = grid_cell(xp, self.components(block), self.n_cells) + bounds[: size : self.n_cells][:, None]
        below = xp.searchsorted(xp.sort(xp.reshape(cells, (-1,)), stable=False), bounds)
        return np.diff(block.get(below)).reshape(-1, self.n_cells)


@dataclass(frozen=True)
class Power(Request[Array]):
    """The sum of x x' basis, for x = (row - shift) * scale, without forming x x'."""

    shift: Array
    scale: Array
    basis: Array

    def evaluate(self, block: Block) -> Array:
        x = (block.rows - block.put(self.shift)) * block.put(self.scale)
        return block.get(x.T @ (x @ block.put(self.basis)))


class Found(NamedTuple):
    index: list[int]  # type: ignore[assignment]
    values: list[Any]


@dataclass(frozen=True)
class FirstNonFinite(Request[Found]):
    """The first row that holds NaN or infinity, if any."""

    def evaluate(self, block: Block) -> Found:
        bad = ~block.to_host(block.xp.all(block.xp.isfinite(block.rows), axis=1))
        bad &= np.cumsum(bad) == 1
        return Found(block.index[bad].tolist(), list(block.select(bad)))

    def merge(self, earlier: Found, later: Found) -> Found:
        return earlier if earlier.index else later


@dataclass(frozen=True)
class Beyond(Request[list[Array]]):
    """The numbers of the rows whose squared length exceeds `limit`, block by block."""

    limit: float

    def evaluate(self, block: Block) -> list[Array]:
        lengths = block.get(block.xp.sum(block.rows * block.rows, axis=1))
        return [block.index[lengths > self.limit]]


class Ranked(NamedTuple):
    peaks: Array
    rows: Array


@dataclass(frozen=True)
class Extremes(Request[Ranked]):
    """The `count` rows with the largest single entries, in their own order."""

    count: int
    least: float = 0.0
    """Rows with no entry so large need not be considered."""

    def evaluate(self, block: Block) -> Ranked:
        peaks = block.to_host(block.xp.max(block.xp.abs(block.rows), axis=1))
        chosen = self._largest(peaks)
        return Ranked(peaks[chosen], block.select(chosen))

    def merge(self, earlier: Ranked, later: Ranked) -> Ranked:
        peaks, rows = map(np.concatenate, zip(earlier, later))
        chosen = self._largest(peaks)
        return Ranked(peaks, rows) if chosen.all() else Ranked(peaks[chosen], rows[chosen])

    def _largest(self, peaks: Array) -> Array:
        chosen = peaks >= self.least
        if np.count_nonzero(chosen) > self.count:
            chosen[np.argpartition(-peaks, self.count)[self.count :]] = False
        return chosen


@dataclass(frozen=True)
class Projection:
    """z = matrix @ (row - mean), rounded to `dtype`."""

    mean: Array
    matrix: Array
    dtype: type = np.float64
    benign: bool = False
    """Whether the product cancels so little that it may itself be computed in `dtype`."""

    def __call__(self, block: Block) -> Any:
        block, xp = block.widened(), block.xp
        z = (block.rows - block.put(self.mean)) @ block.put(self.matrix).T
        return xp.astype(z, getattr(xp, self.dtype.__name__), copy=False)


@dataclass(frozen=True)
class Projected(Request[Sums]):
    """`request`, on rows that are projected on the way and not kept."""

    projection: Projection
    request: Request[Sums]

    def evaluate(self, block: Block) -> Sums:
        return self.request.evaluate(block.holding(self.projection(block)))

    def merge(self, earlier: Sums, later: Sums) -> Sums:
        return self.request.merge(earlier, later)

    @property
    def height(self) -> int:
        return self.request.height


class Samples(ABC):
    """Whitened rows, ready for many passes."""

    n: int
    width: int
    reach: float
    """The largest squared length of a row."""

    @abstractmethod
    def reduce(self, request: Request[Sums]) -> Sums:
        """Make one pass."""

    @abstractmethod
    def thin(self, stride: int) -> Samples | None:
        """About one row in `stride`, in stretches that need no copy. None if that would save nothing."""

    @abstractmethod
    def scatter(self, stride: int) -> Samples | None:
        """The same, but row by row, so that it represents sorted and slow data too."""

    def resample(self, generator: np.random.Generator) -> Samples | None:
        """A bootstrap sample. None where the rows cannot be drawn at will."""
        return None


class Recording(ABC):
    """The user's rows, wherever they are."""

    n_rows: int
    """Masked and omitted rows included."""
    n_columns: int
    is_complex: bool
    width: int
    """Real numbers per row: requests see each complex column as a pair of real ones."""
    dtype: np.dtype[Any]
    seams: Array
    """The first row of each recording after the first."""

    @property
    def lengths(self) -> Array:
        """The rows of each recording."""
        return np.diff(self.seams, prepend=0, append=self.n_rows)

    @abstractmethod
    def reduce(self, request: Request[Sums]) -> Sums:
        """Make one pass over the rows that are neither masked nor omitted."""

    @abstractmethod
    def take(self, index: Array) -> Array:
        """Those of the rows at the sorted `index` that are neither masked nor omitted."""

    @abstractmethod
    def without(self, index: Array) -> Recording:
        """The same recording with exactly the rows at the sorted `index` omitted."""

    def centred(self) -> Recording:
        """The same, with each recording of a list moved to the mean of them all."""
        return self

    def as_stored(self) -> Recording:
        """The same, with that undone."""
        return self

    @abstractmethod
    def pack(self, projection: Projection) -> Samples:
        """The projected rows: kept if they fit in memory, and computed anew in each pass if not."""

    @abstractmethod
    def require(self, n_bytes: int, purpose: str) -> None:
        """Refuse work that needs more memory than the budget allows."""

    @abstractmethod
    def column_name(self, column: int) -> str:
        """The column as an error message should name it."""

    def non_finite_error(self, row: int, values: Array) -> ValueError:
        column = int(np.argmin(np.isfinite(values)))
        what = "NaN" if np.isnan(values[column]) else "infinity"
        return ValueError(
            f"X holds {what} at row {row:,}, {self.column_name(column)}. Drop or fill those rows."
        )
