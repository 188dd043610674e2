"""Rows of bits as numbers, for the two binary methods."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._backends.mapping import ColumnMap, Columns
from ..._core import checks
from ..._core.block import Block
from ..._core.recording import Recording
from ..._core.request import Request
from ..._core.types import Array, Data

MOST_BITS = 16
BYTES_PER_WORD, BYTES_PER_BIT = 512, 24
"""What the two methods hold for each possible word."""


def bits_of(words: Array, width: int) -> Array:
    """Column j is bit j."""
    return (words[..., None] >> np.arange(width) & 1).astype(np.uint8)


def words_of(block: Block) -> Array:
    rows = block.to_host(block.rows)
    wrong = np.argwhere((rows != 0) & (rows != 1))
    if len(wrong):
        row, column = wrong[0]
        raise ValueError(
            f"The data must be 0 or 1, but row {block.index[row]:,}, column {column} is {rows[row, column]}."
        )
    return rows.astype(np.int64) @ (1 << np.arange(rows.shape[1]))


@dataclass(frozen=True)
class _WordCounts(Request[Array]):
    def evaluate(self, block: Block) -> Array:
        return np.bincount(words_of(block), minlength=2 ** block.rows.shape[1])

    def answer_size(self, width: int) -> int:
        return 2**width


def count_words(recording: Recording, method: str) -> Array:
    """How often each of the 2^p words occurs. One pass."""
    checks.within_limit(
        method, "columns", recording.width, MOST_BITS, "It keeps a table of all words: split the columns."
    )
    n_bytes = (BYTES_PER_WORD + BYTES_PER_BIT * recording.width) * 2**recording.width
    recording.runtime.budget.reserve(n_bytes, f"{method} with {recording.width} columns")
    counts = recording.reduce(_WordCounts())
    if counts is None or np.count_nonzero(counts) < 2:
        raise ValueError("All usable rows of X are the same: there is no variance to analyse.")
    return counts


def look_up(X: Data, table: Array, taken: Columns, given: Columns, out: Data) -> Data:
    """The bits of table[word], for each row's word."""
    recode = functools.partial(_recode, table, given.size)
    return ColumnMap(lambda _: recode, taken, given, narrow_type=np.uint8)(X, out)


def _recode(table: Array, width: int, block: Block) -> Any:
    return block.put(bits_of(table[words_of(block)], width))
