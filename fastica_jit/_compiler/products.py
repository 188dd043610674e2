"""The product of two small matrices, and the transpose of one, as formulas call them."""

from typing import Any

from .foreign import fortran
from .ir import Buffer, Emitter, block_of, routine, transposed
from .jit import compiled_form_of, nested
from .sharing import share
from .target import ROWS

DEEPEST = 512
"""Up to this depth a strip of the right matrix stays in cache, and BLAS would gain nothing by packing it."""
LEAST_PER_TASK, FEWEST_ROWS = 2**18, 16
"""Multiplications that outweigh posting a task, and rows that outweigh reading the whole other matrix."""

MOST_TASKS = 16

_gemm = fortran("sgemm", "dgemm")


@nested
def multiply(left: Any, right: Any, out: Any) -> None:
    """out = left @ right."""
    n_tasks = count_row_tasks(len(left), left.size * right.shape[1])
    if n_tasks > 1:
        share(_multiply_rows, n_tasks, n_tasks, left, right, out)
    else:
        _multiply_rows(0, 1, left, right, out)


@nested
def transpose(matrix: Any, out: Any) -> None:
    _transpose_in_registers(matrix, out)


def count_row_tasks(n_rows: int, n_multiplications: int) -> int:
    """Only compiled code has threads to share them with."""
    return 1


@compiled_form_of(count_row_tasks)
def _count_row_tasks(n_rows: int, n_multiplications: int) -> int:
    """It does not depend on the threads, so no answer does. An even number keeps two equally busy."""
    count = min(n_multiplications // LEAST_PER_TASK, n_rows // FEWEST_ROWS, MOST_TASKS)
    return max(1, count - count % 2)


@nested
def _multiply_rows(task: int, n_tasks: int, left: Any, right: Any, out: Any) -> None:
    first, last = len(left) * task // n_tasks, len(left) * (task + 1) // n_tasks
    depth, width = right.shape
    if depth <= DEEPEST or last - first < FEWEST_ROWS:
        _multiply_in_registers(left[first:last], right, out[first:last])
    else:
        _gemm(
            "N",
            "N",
            width,
            last - first,
            depth,
            1.0,
            right,
            width,
            left[first],
            depth,
            0.0,
            out[first],
            width,
        )


@routine
def _transpose_in_registers(emit: Emitter, matrix: Buffer, out: Buffer) -> None:
    (height, width), size = matrix.shape, min(matrix.lanes, 8)
    with emit.masked_loop(width, size) as (column, is_inside), emit.masked_loop(height, size) as (row, mask):
        square = [matrix.load_where(is_inside, line, column) for line in block_of(height, row, size)]
        for line, values in reversed(list(zip(block_of(width, column, size), transposed(square)))):
            out.store_where(
                mask, values, line, row
            )  # the lines that overhang come first, and are overwritten


@routine
def _multiply_in_registers(emit: Emitter, left: Buffer, right: Buffer, out: Buffer) -> None:
    lanes = 2 * right.lanes
    with emit.masked_loop(right.shape[1], lanes) as (column, mask), emit.loop(out.shape[0], ROWS) as first:
        rows = block_of(out.shape[0], first, ROWS)
        sums = [right.variable(0, lanes) for _ in rows]
        with emit.loop(right.shape[0]) as inner:
            values = right.load_where(mask, inner, column)
            for row, total in zip(rows, sums):
                total.add_product(values, left.load(row, inner))
        for row, total in zip(rows, sums):
            out.store_where(mask, total, row, column)
