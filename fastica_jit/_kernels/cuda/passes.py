"""The requests that have kernels on a GPU. Each function here gives what `evaluate` would."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._contrasts import Exp, LogCosh
from ..._core.block import Block
from ..._core.component_requests import CoarseScore, Score, ScoreSums
from ..._core.grid import Table
from ..._core.moment_requests import ColumnSurvey, Moments, MomentSums, Survey, SurveySums
from ..._core.request import Projection, Request
from ..nonlinearities import KINDS, has_formula
from . import kernels

type Tensor = Any


class Tiling(NamedTuple):
    """A program's block of the answer and its depth, and Triton's settings. All fit in 99 kB."""

    block: tuple[int, ...]
    n_warps: int
    n_stages: int

    @property
    def settings(self) -> dict[str, int]:
        return {"num_warps": self.n_warps, "num_stages": self.n_stages, "enable_fp_fusion": True}


NARROW = 64
"""Up to this height and width a product is bound by memory, and takes the first tiling of each pair."""
MULTIPLYING = {
    torch.float16: (Tiling((64, 64, 64), 4, 2), Tiling((128, 128, 64), 8, 3)),
    torch.float32: (Tiling((64, 64, 32), 4, 2), Tiling((128, 64, 32), 8, 3)),
    torch.float64: (Tiling((64, 64, 16), 4, 2), Tiling((64, 64, 16), 4, 2)),
}
CORRELATING = {
    torch.float16: (Tiling((64, 64, 128), 4, 3), Tiling((128, 128, 64), 8, 3)),
    torch.float32: (Tiling((64, 64, 32), 4, 3), Tiling((128, 64, 32), 4, 3)),
    torch.float64: (Tiling((64, 64, 16), 4, 2), Tiling((64, 64, 16), 4, 2)),
}
SURVEYING = Tiling((8, 64), 4, 3)
LEAST_PROGRAMS = 512
"""Enough to fill a large GPU."""
FEWEST_PART_ROWS, MOST_PART_ROWS = 256, 4096
"""Tensor cores round each sum towards zero, so the error of a longer part would add up."""


def kernel_for(request: Request[Any]) -> Callable[[Any, Block], Any] | None:
    return PASSES.get(type(request)) if has_formula(request) else None


def project(projection: Projection, block: Block) -> Tensor:
    scale, matrix = projection.balanced
    shift, scale = block.put(projection.mean, np.float64), block.put(scale, np.float64)
    dtype = _in_torch(projection.precision if projection.offset is None else np.float64)
    z = _multiply(block.rows, block.put(matrix, projection.arithmetic), dtype, shift, scale)[0]
    if projection.offset is not None:
        z += block.put(projection.offset, np.float64)
    return z.to(_in_torch(projection.precision))


def _score(request: Score, block: Block) -> ScoreSums:
    return _score_in(block.rows.dtype, request, block)


def _coarse_score(request: CoarseScore, block: Block) -> ScoreSums:
    """In float16, unless g may overflow that."""
    if block.rows.dtype != torch.float32 or type(request.contrast) not in (LogCosh, Exp):
        return _score(request, block)
    n, gz, dg, value = _score_in(torch.float16, request, block)
    w = block.put(request.w)
    rounding = w - w.half()  # the same for all rows, so it would not average out
    return ScoreSums(n, gz + dg[:, None] * rounding, dg, value + (gz * rounding).sum(1))


def _score_in(dtype: torch.dtype, request: Score, block: Block) -> ScoreSums:
    contrast, z = request.contrast, block.rows.to(dtype)
    parameters = contrast.pieces if type(contrast) is Table else np.full(1, getattr(contrast, "a", 1.0))
    w, kind = block.put(request.w).to(dtype), KINDS.index(type(contrast))
    g, tallies = _multiply(z, w, dtype, kind=kind, parameters=block.put(parameters).contiguous())
    return ScoreSums(len(z), _correlate(g, z), *tallies.sum(0, dtype=torch.float64))


def _moments(request: Moments, block: Block) -> MomentSums:
    z = block.rows
    return MomentSums(len(z), z.sum(0, dtype=torch.float64), _correlate(z, z))


def _survey(request: Survey, block: Block) -> SurveySums:
    x, shift, scale = block.rows, block.put(request.shift, np.float64), block.put(request.scale, np.float64)
    n, width = x.shape
    n_across = _count(width, SURVEYING.block[1])
    part_rows = _part_rows(n, n_across)
    parts = shift.new_empty((_count(n, part_rows), 4, width))
    kernels.survey_columns[n_across, len(parts)](
        x, x.stride(), n, width, part_rows, shift, scale, parts, *SURVEYING.block, **SURVEYING.settings
    )
    total, squares, level, _ = parts.sum(0)
    products = squares if type(request) is ColumnSurvey else _correlate(x, x, shift, scale)
    return SurveySums(n, total, products, parts[:, -1].amax(0), level, request.picked(block))


PASSES: dict[type, Callable[[Any, Block], Any]] = {
    CoarseScore: _coarse_score,
    ColumnSurvey: _survey,
    Moments: _moments,
    Score: _score,
    Survey: _survey,
}


def _multiply(
    x: Tensor,
    w: Tensor,
    dtype: torch.dtype,
    shift: Tensor | None = None,
    scale: Tensor | None = None,
    kind: int | None = None,
    parameters: Tensor | None = None,
) -> tuple[Tensor, Any]:
    """The answer in that type, and the tallies if there is a contrast."""
    (n, width), k = x.shape, len(w)
    tiling = MULTIPLYING[w.dtype][max(k, width) > NARROW]
    out, n_parts = x.new_empty((n, k), dtype=dtype), _count(n, tiling.block[0])
    tallies = None if parameters is None else parameters.new_empty((n_parts, 2, k))
    n_cells = parameters.shape[1] if parameters is not None and parameters.ndim > 1 else 0
    operands = x, x.stride(), n, width, shift, scale, w.contiguous(), k, out, parameters, n_cells, tallies
    kernels.multiply[(n_parts * _count(k, tiling.block[1]),)](
        *operands, kind, *tiling.block, **tiling.settings
    )
    return out, tallies


def _correlate(
    left: Tensor, right: Tensor, shift: Tensor | None = None, scale: Tensor | None = None
) -> Tensor:
    (n, k), width, dtype = left.shape, right.shape[1], left.dtype if shift is None else torch.float64
    tiling = CORRELATING[dtype][max(k, width) > NARROW]
    n_down, n_across = _count(k, tiling.block[0]), _count(width, tiling.block[1])
    part_rows = _part_rows(n, n_down * n_across)
    parts = left.new_empty((_count(n, part_rows), k, width), dtype=torch.promote_types(dtype, torch.float32))
    operands = left, left.stride(), k, right, right.stride(), width, n, part_rows, shift, scale, parts
    kernels.correlate[n_down, n_across, len(parts)](*operands, *tiling.block, **tiling.settings)
    return parts.sum(0, dtype=torch.float64)


def _part_rows(n: int, programs_each: int) -> int:
    """A multiple of FEWEST_PART_ROWS, and so of the depth of every block."""
    return min(
        FEWEST_PART_ROWS * _count(n * programs_each, LEAST_PROGRAMS * FEWEST_PART_ROWS), MOST_PART_ROWS
    )


def _count(size: int, each: int) -> int:
    return -(-size // each)


def _in_torch(precision: type) -> torch.dtype:
    return torch.float32 if precision is np.float32 else torch.float64
