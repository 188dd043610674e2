"""A batch of problems as the user holds it: one stack, or a list."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._core.checks import NUMBER_KINDS
from .._core.types import Data
from .labelled import column_names


def problems_of(X: Data) -> Any:
    """A 3-D array or a list, which is not copied. Its problems are checked as each is opened."""
    if not isinstance(X, list | tuple):
        shape = getattr(X, "shape", None)
        if shape is None or len(shape) != 3:
            found = f"it is a {type(X).__name__}" if shape is None else f"its shape is {tuple(shape)}"
            raise ValueError(
                f"X must be a list of 2-D arrays or of shape (problems, samples, channels), but {found}."
            )
        X = X if np.ma.isMA(X) else np.asarray(X)
    if not len(X):
        raise ValueError("X is empty: it has no problems.")
    return X


def names_of_each(X: Data) -> tuple[tuple[Any, ...] | None, ...]:
    """The column names of each problem."""
    return tuple(map(column_names, X)) if isinstance(X, list | tuple) else (column_names(X),) * len(X)


def is_plain(X: Any, ndim: int) -> bool:
    """Whether it is an unmasked array of numbers with so many axes, which needs no back end to be read."""
    return type(X) is np.ndarray and X.ndim == ndim and X.dtype.kind in NUMBER_KINDS


@contextmanager
def naming_problem(index: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"Problem {index:,}: {error}") from error
