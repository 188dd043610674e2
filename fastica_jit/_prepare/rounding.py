"""How finely each column is resolved, which decides what counts towards the rank."""

from typing import NamedTuple, Self

import numpy as np

from .._compiler.formulas import formula, numbers_below
from .._core.recording import Recording
from .._core.types import Array

EPS32 = float(np.finfo(np.float32).eps)
MOST_ROUNDING = 0.02
ABOVE_ROUNDING = 2.5
"""A direction is real if the data varies along it by this many times its rounding noise."""
STRETCHES, STRETCH_ROWS = 32, 16
"""The rows that are examined: all over the file, which may begin with silence, and yet few reads."""
EXAMINED_NUMBERS = 2**18
"""Very wide data gets shorter stretches."""
COLUMNS_AT_ONCE = 512
TELLING = 16
"""So many distinct values do not lie on a grid, or in float32, by chance."""
OFF_GRID = 0.05
"""In steps. Readings that were scaled in float32 miss their grid by less."""
EUCLID_ROUNDS = 4
"""Each round finds a step about 30 times smaller, so four of them reach float32's precision."""
COARSEST_STEP = 1 / 30
"""Of the standard deviation. Values on a coarser grid are counts or states, and exact."""


class Storage(NamedTuple):
    """How a recording holds its values."""

    eps: float
    is_whole: bool
    width: int

    @classmethod
    def of(cls, recording: Recording) -> Self:
        return cls(recording.eps, recording.dtype.kind in "iu", recording.width)


def rounding_noise(recording: Recording, deviation: Array) -> Array:
    """Each real column's rounding noise, as a share of its standard deviation.

    Judged by the values as well as the type, since converting to float64 does not undo rounding.
    """
    rows = recording.as_stored().take(examined_rows(recording.n_rows, recording.width))
    deviation = np.where(deviation > 0, deviation, np.inf)
    groups = [slice(start, start + COLUMNS_AT_ONCE) for start in range(0, recording.width, COLUMNS_AT_ONCE)]
    storage = Storage.of(recording)
    return np.concatenate([noise_of(rows[:, group], deviation[group], storage) for group in groups])


def noise_of(rows: Array, deviation: Array, storage: Storage) -> Array:
    """For any columns that are stored alike, given their `examined_rows`."""
    rows = rows.astype(np.float64)
    relative = np.ascontiguousarray(rows.T) / deviation[:, None]
    spacings = _smallest_spacings(relative)
    is_telling = np.isfinite(spacings).all(axis=1)

    with np.errstate(over="ignore"):
        is_single = is_telling & (rows == rows.astype(np.float32)).all(axis=0)
    # A reference subtracted in this precision leaves the same error in every column, and those add up.
    eps = np.maximum(is_single * EPS32, storage.eps) * max(1, storage.width**0.5 / 4)
    size = np.sqrt(np.vecdot(relative, relative) / max(len(rows), 1))
    floating = eps * np.maximum(size, 1)

    step = storage.is_whole / deviation
    step[is_telling] = _common_step(spacings[is_telling])
    fixed = np.where(step < COARSEST_STEP, step / 12**0.5, 0)
    # The floor allows for data that once passed through float32 and has been rescaled since.
    return np.clip(np.maximum(floating, fixed), EPS32, MOST_ROUNDING)


def is_above_rounding(inflation: Array, noise: Array) -> Array:
    """Whether all directions surely are, given the inverse correlation's diagonal. Both may be stacks."""
    return np.vecdot(inflation, noise**2) < ABOVE_ROUNDING**-2


def examined_rows(n_rows: int, width: int) -> Array:
    return stretches_of(n_rows, STRETCHES, min(STRETCH_ROWS, max(1, EXAMINED_NUMBERS // (STRETCHES * width))))


@formula
def stretches_of(n_rows: int, count: int, length: int) -> Array:
    """The numbers of the rows in `count` stretches of that `length`, from all over the data."""
    place = numbers_below(np.minimum(count * length, n_rows))
    return np.where(count * length >= n_rows, place, place // length * n_rows // count + place % length)


def _smallest_spacings(columns: Array) -> Array:
    """(columns, TELLING): between neighbouring distinct values, and infinite where those run out."""
    spacings = np.diff(np.sort(columns))
    spacings[spacings < EPS32] = np.inf
    padded = np.hstack([spacings, np.full((len(columns), TELLING), np.inf)])
    return np.sort(padded)[:, :TELLING]


def _common_step(spacings: Array) -> Array:
    """What each row's spacings are all multiples of, by Euclid's algorithm; 0 if there is no such step."""
    step = spacings[:, :1]
    for _ in range(EUCLID_ROUNDS):
        remainders = np.abs(spacings - step * np.rint(spacings / step))
        remainders[remainders <= OFF_GRID * step] = np.inf
        step = np.minimum(step, remainders.min(axis=1, keepdims=True))
    return np.where(np.isinf(remainders).all(axis=1), step[:, 0], 0)
