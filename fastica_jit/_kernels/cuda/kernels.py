"""The three kernels: a product along the channels, one along the rows, and sums of the columns.

Each reads x = (row - shift) * scale, subtracted in float64, or the row itself if `shift` is None. Sums
leave in parts, for the caller to add up in float64. So the order of addition is fixed. A program works
on a block of n_down x n_across sums, and takes `depth` terms at a time.
"""

import triton
import triton.language as tl

from ..._core import grid, moment_requests

LOGCOSH, EXP, CUBE, SKEW, TABLE = map(tl.constexpr, range(5))
"""In the order of `KINDS`."""
GRID_KNEE = tl.constexpr(grid.GRID_KNEE)
LEVEL_ROWS = tl.constexpr(moment_requests.LEVEL_ROWS)


@triton.jit
def _load(
    x: tl.tensor,
    strides: tl.tensor,
    rows: tl.tensor,
    n: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    shift: tl.tensor,
    scale: tl.tensor,
) -> tl.tensor:
    """A block, with zeros past the edges."""
    is_inside = (rows[:, None] < n) & (columns[None, :] < width)
    block = tl.load(x + rows[:, None] * strides[0] + columns[None, :] * strides[1], is_inside, other=0)
    if shift is not None:
        centre = tl.load(shift + columns, columns < width, other=0)
        factor = tl.load(scale + columns, columns < width, other=0)
        block = tl.where(is_inside, (block.to(tl.float64) - centre[None, :]) * factor[None, :], 0)
    return block


@triton.jit
def _run(first: tl.tensor, count: tl.constexpr) -> tl.tensor:
    """Consecutive numbers, wide enough for any offset."""
    return first + tl.arange(0, count).to(tl.int64)


@triton.jit
def _add_product(total: tl.tensor, left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """Three products in TF32 have the precision of one in float32, and are several times as fast."""
    if left.dtype == tl.float32:
        total = tl.dot(left, right, total, input_precision="tf32x3")
    else:
        total = tl.dot(left, right, total, out_dtype=total.dtype)
    return total


@triton.jit
def _terms(
    y: tl.tensor, components: tl.tensor, parameters: tl.tensor, n_cells: tl.tensor, kind: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """g(y), g'(y) and G(y). The `parameters` are a contrast's `a`, or a table's pieces."""
    if kind == LOGCOSH:
        a = tl.load(parameters)
        decay = tl.exp(-2 * a * tl.abs(y))
        size = (1 - decay) / (1 + decay)
        g, dg, value = tl.where(y < 0, -size, size), a * (1 - size * size), tl.abs(y) - tl.log(1 + size) / a
    elif kind == EXP:
        a = tl.load(parameters)
        bell = tl.exp(-a / 2 * y * y)
        g, dg, value = y * bell, (1 - a * y * y) * bell, (1 - bell) / a
    elif kind == CUBE:
        g, dg, value = y * y * y, 3 * y * y, y * y * y * y / 4
    elif kind == SKEW:
        g, dg, value = y * y, 2 * y, y * y * y / 3
    else:
        position = (y / (tl.abs(y) + GRID_KNEE) + 1) * (n_cells / 2)
        cells = tl.minimum(tl.maximum(position.to(tl.int32), 0), n_cells - 1)
        pieces = parameters + 4 * (components[None, :] * n_cells + cells)
        level, offset, dg = tl.load(pieces), tl.load(pieces + 1), tl.load(pieces + 2)
        g, value = offset + dg * y, level + (offset + dg * y / 2) * y
    return g, dg, value


@triton.jit(do_not_specialize=["n", "n_cells"])
def multiply(
    x: tl.tensor,
    strides: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    shift: tl.tensor,
    scale: tl.tensor,
    w: tl.tensor,
    k: tl.tensor,
    out: tl.tensor,
    parameters: tl.tensor,
    n_cells: tl.tensor,
    tallies: tl.tensor,
    kind: tl.constexpr,
    n_down: tl.constexpr,
    n_across: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """out = x w'. Or with a `kind` of contrast, g of that; and the sums of g' and G, in `tallies`."""
    n_blocks = tl.cdiv(k, n_across)
    part, across = tl.program_id(0) // n_blocks, tl.program_id(0) % n_blocks  # neighbours share their rows
    rows, components = _run(part.to(tl.int64) * n_down, n_down), across * n_across + tl.arange(0, n_across)
    y = tl.zeros((n_down, n_across), tl.float64 if w.dtype.element_ty == tl.float64 else tl.float32)
    for first in range(0, width, depth):
        channels = _run(first, depth)
        weights = _load(w, (width, 1), components, k, channels, width, None, None)
        z = _load(x, strides, rows, n, channels, width, shift, scale)
        y = _add_product(y, z.to(weights.dtype), tl.trans(weights))

    is_inside = (rows[:, None] < n) & (components[None, :] < k)
    if kind is not None:
        y, dg, value = _terms(y, tl.minimum(components, k - 1), parameters, n_cells, kind)
        tallies += part.to(tl.int64) * 2 * k + components
        tl.store(tallies, tl.sum(tl.where(is_inside, dg, 0), 0), components < k)
        tl.store(tallies + k, tl.sum(tl.where(is_inside, value, 0), 0), components < k)
    tl.store(out + rows[:, None] * k + components[None, :], y, is_inside)


@triton.jit(do_not_specialize=["n", "part_rows"])
def correlate(
    left: tl.tensor,
    left_strides: tl.tensor,
    k: tl.tensor,
    right: tl.tensor,
    right_strides: tl.tensor,
    width: tl.tensor,
    n: tl.tensor,
    part_rows: tl.tensor,
    shift: tl.tensor,
    scale: tl.tensor,
    parts: tl.tensor,
    n_down: tl.constexpr,
    n_across: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """parts[i] = left' right, over the i-th run of `part_rows` rows."""
    down, across = _run(tl.program_id(0) * n_down, n_down), _run(tl.program_id(1) * n_across, n_across)
    part = tl.program_id(2).to(tl.int64)
    total = tl.zeros((n_down, n_across), parts.dtype.element_ty)
    for first in range(part * part_rows, tl.minimum((part + 1) * part_rows, n), depth):
        rows = _run(first, depth)
        g = _load(left, left_strides, rows, n, down, k, shift, scale)
        z = _load(right, right_strides, rows, n, across, width, shift, scale)
        total = _add_product(total, tl.trans(g), z)
    is_inside = (down[:, None] < k) & (across[None, :] < width)
    tl.store(parts + (part * k + down[:, None]) * width + across[None, :], total, is_inside)


@triton.jit(do_not_specialize=["n", "part_rows"])
def survey_columns(
    x: tl.tensor,
    strides: tl.tensor,
    n: tl.tensor,
    width: tl.tensor,
    part_rows: tl.tensor,
    shift: tl.tensor,
    scale: tl.tensor,
    parts: tl.tensor,
    n_down: tl.constexpr,
    n_across: tl.constexpr,
) -> None:
    """parts[i] = the sums of x and x^2, the number of level groups and max |x|, over the i-th run of rows."""
    columns, part = _run(tl.program_id(0) * n_across, n_across), tl.program_id(1).to(tl.int64)
    total = tl.zeros((n_down, n_across), tl.float64)
    squares, level, peak = tl.zeros_like(total), tl.zeros_like(total), tl.zeros_like(total)
    for first in range(part * part_rows, tl.minimum((part + 1) * part_rows, n), LEVEL_ROWS * n_down):
        leaders = first + LEVEL_ROWS * tl.arange(0, n_down)
        leading = _load(x, strides, leaders, n, columns, width, shift, scale)
        is_level = tl.broadcast_to(leaders[:, None] + LEVEL_ROWS <= n, leading.shape)
        for offset in tl.static_range(LEVEL_ROWS):
            values = _load(x, strides, leaders + offset, n, columns, width, shift, scale)
            total, squares = total + values, squares + values * values
            is_level, peak = is_level & (values == leading), tl.maximum(peak, tl.abs(values))
        level += is_level.to(tl.float64)
    parts += part * 4 * width + columns
    tl.store(parts, tl.sum(total, 0), columns < width)
    tl.store(parts + width, tl.sum(squares, 0), columns < width)
    tl.store(parts + 2 * width, tl.sum(level, 0), columns < width)
    tl.store(parts + 3 * width, tl.max(peak, 0), columns < width)
