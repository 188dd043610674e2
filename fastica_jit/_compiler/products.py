"""The product of two small matrices, as formulas call it."""

from typing import Any

from .foreign import fortran
from .ir import Buffer, Emitter, block_of, routine
from .jit import nested
from .sharing import share
from .target import ROWS

LEAST_FOR_BLAS = 2**17
"""Multiplications. With fewer, BLAS spends more on its buffers and their lock than on the product."""
LEAST_PER_TASK, FEWEST_ROWS = 2**17, 16
"""Multiplications that outweigh posting a task, and rows that outweigh reading the whole other matrix."""

MOST_TASKS = 16

_gemm = fortran("sgemm", "dgemm")


@nested
def multiply(left: Any, right: Any, out: Any) -> None:
    """out = left @ right."""
    n_multiplications = left.size * right.shape[1]
    if n_multiplications < LEAST_FOR_BLAS or len(left) < FEWEST_ROWS:
        _multiply_in_registers(left, right, out)
    else:
        n_tasks = count_row_tasks(len(left), n_multiplications)
        share(_multiply_rows, n_tasks, n_tasks, left, right, out)


@nested
def count_row_tasks(n_rows: int, n_multiplications: int) -> int:
    """It does not depend on the threads, so no answer does. An even number keeps two equally busy."""
    count = min(n_multiplications // LEAST_PER_TASK, n_rows // FEWEST_ROWS, MOST_TASKS)
    return max(1, count - count % 2)


@nested
def _multiply_rows(task: int, n_tasks: int, left: Any, right: Any, out: Any) -> None:
    first, last = len(left) * task // n_tasks, len(left) * (task + 1) // n_tasks
    depth, width = right.shape
    _gemm("N", "N", width, last - first, depth, 1.0, right, width, left[first], depth, 0.0, out[first], width)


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
