"""Rows of bits as numbers, for the two binary methods."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._backends.output import Labels, map_rows
from .._backends.source import Source
from .._passes import Block, Request
from .._types import Array, Data
from ._shared import within_limit

MOST_BITS = 16


def bits_of(words: Array, width: int) -> Array:
    """Column j is bit j."""
    return (words[..., None] >> np.arange(width) & 1).astype(np.uint8)


def words_of(block: Block) -> Array:
    rows = block.to_host(block.rows)
    if (wrong := np.argwhere((rows != 0) & (rows != 1))).size:
        row, column = wrong[0]
        raise ValueError(
            f"The data must be 0 or 1, but row {block.index[row]:,}, column {column} is {rows[row, column]}."
        )
    return rows.astype(np.int64) @ (1 << np.arange(rows.shape[1]))


@dataclass(frozen=True)
class _WordCounts(Request[Array]):
    def evaluate(self, block: Block) -> Array:
        return np.bincount(words_of(block), minlength=2 ** block.rows.shape[1])


def count_words(source: Source, method: str) -> Array:
    """How often each of the 2^p words occurs. One pass."""
    within_limit(
        method, "columns", source.width, MOST_BITS, "It keeps a table of all words: split the columns."
    )
    counts = source.reduce(_WordCounts())
    if counts is None or np.count_nonzero(counts) < 2:
        raise ValueError("All usable rows of X are the same: there is no variance to analyse.")
    return counts


def look_up(X: Data, table: Array, width: int, labels: tuple[Labels, Labels], out: Data) -> Data:
    """The `width` bits of table[word], for each row's word."""
    shape = len(table).bit_length() - 1, width
    return map_rows(
        X, lambda _: functools.partial(_recode, table, width), shape, labels, out=out, is_binary=True
    )


def _recode(table: Array, width: int, block: Block) -> Any:
    return block.put(bits_of(table[words_of(block)], width))
