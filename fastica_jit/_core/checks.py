"""Checks on options. Each error names the option and what it accepts."""

import numbers
from collections.abc import Collection
from typing import Any, get_args

import numpy as np

from .types import Array, Seed, Sign

NUMBER_KINDS = "biufc"
FAR_WIDER = 500
"""Gene tables have up to so many times more columns than rows. Recordings on their side have more."""
MOST_CHANNELS = 1024
"""More rows than this are not the channels of an epoch."""


class ConvergenceWarning(UserWarning):
    """The solver stopped before it met the tolerance, or found nothing that it could identify."""


def choice(name: str, value: Any, allowed: Collection[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name}={value!r} is unknown. Use {' or '.join(map(repr, allowed))}.")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < np.inf):
        raise ValueError(f"{name} must be a finite number, zero or more, not {value!r}.")
    return float(value)


def sign_suits(sign: Any, is_complex: bool = False) -> None:
    choice("sign", sign, get_args(Sign.__value__))
    if is_complex and sign == "skew":
        raise ValueError("sign='skew' is for real data. A complex source has a phase, and no long tail.")


def components(value: Any, n_columns: int, name: str = "n_components") -> int | float | None:
    """`n_components` as a Python int or float."""
    if value is None:
        return None
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= 1:
        if int(value) > n_columns:
            raise ValueError(f"{name}={value}, but X has only {n_columns:,} columns, which bounds its rank.")
        return int(value)
    if isinstance(value, numbers.Real) and 0 < float(value) < 1:
        return float(value)
    raise ValueError(
        f"{name}={value!r}: pass a positive whole number, a share of the variance strictly "
        f"between 0 and 1, or {'"all"' if name == 'n_pca' else None} for the rank."
    )


def searched(n_pca: Any, n_columns: int) -> int | float | None:
    """The same for an `n_pca` that is given."""
    return None if isinstance(n_pca, str) and n_pca == "all" else components(n_pca, n_columns, "n_pca")


def rank_suffices(
    n_components: int | float | None, rank: int, n_rows: int, name: str = "n_components"
) -> None:
    if isinstance(n_components, int) and n_components > rank:
        is_short = rank >= n_rows - 1
        guess = "it has too few rows" if is_short else "is it average-referenced, or a column constant?"
        raise ValueError(f"{name}={n_components}, but X has rank {rank} ({guess}). Ask for {rank} or fewer.")


def rows_suffice(k: int, n_rows: int, n_columns: int, name: str = "n_components") -> None:
    """More columns than rows is ordinary for genes and short clips, so it takes more to suspect a mistake."""
    rows_per_component = 10 if n_columns > FAR_WIDER * n_rows else 2
    if n_columns > n_rows and n_rows < k * rows_per_component:
        raise ValueError(
            f"X has {n_rows:,} rows and {n_columns:,} columns: too few samples for {k:,} components. "
            f"Rows must be samples: pass X.T (for a file, transposed(X)), or ask for fewer {name}."
        )


def samples_are_rows(lengths: Array, n_columns: int) -> None:
    """Recordings that are all equally short, and wider than long, are epochs with their channels as rows."""
    if (lengths == lengths[0]).all() and lengths[0] < min(n_columns, MOST_CHANNELS):
        raise ValueError(
            f"Each of the {len(lengths):,} recordings has {lengths[0]:,} rows and {n_columns:,} columns, "
            "like epochs with their channels first. Rows must be samples: pass [epoch.T for epoch in X]. "
            "If they are samples already, join the recordings into one array."
        )


def matrix(name: str, value: Any) -> Array:
    """A float64 or complex128 copy of a small, finite matrix."""
    array = np.asarray(value)
    if array.dtype.kind not in NUMBER_KINDS or array.ndim != 2 or not array.size:
        raise ValueError(f"{name} must be a 2-D array of numbers, not {array.dtype} of shape {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def independent_rows(name: str, array: Array) -> None:
    sizes = np.abs(array).max(axis=1, keepdims=True)
    if not sizes.all() or np.linalg.matrix_rank(array / sizes) < len(array):
        raise ValueError(f"{name} is singular: its rows must be linearly independent.")


def indices(name: str, value: Any, size: int) -> Array:
    """Distinct component numbers, from one number, several, or a boolean mask."""
    is_loose = isinstance(value, Collection) and not isinstance(value, np.ndarray)
    array = np.atleast_1d(list(value) if is_loose else value)
    if array.dtype == bool and array.shape == (size,):
        return np.flatnonzero(array)
    are_numbers = not array.size or (array.dtype.kind in "iu" and -size <= array.min() and array.max() < size)
    if array.ndim != 1 or not are_numbers:
        raise ValueError(f"{name} must be numbers from 0 to {size - 1}, or {size} booleans, not {value!r}.")
    distinct = dict.fromkeys(array.astype(int) % size)
    return np.array(list(distinct), int)


def generator(rng: Seed) -> np.random.Generator:
    if isinstance(rng, np.random.RandomState):
        return np.random.default_rng(rng.randint(2**31, size=4))
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(f"rng={rng!r}: pass a non-negative whole number, a Generator or None.") from error


def within_limit(method: str, what: str, size: int, limit: int, advice: str) -> None:
    if size > limit:
        raise ValueError(f"{method} takes at most {limit:,} {what}, not {size:,}. {advice}")
