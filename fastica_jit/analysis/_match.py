"""Which components of two fits are the same."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import checks
from .._core.labels import label_texts
from .._core.linalg import pair_up, phases, unit_rows
from .._core.types import Array
from .._result import ICAResult
from .._result.archive import Saveable


@dataclass(frozen=True, eq=False)
class Match(Saveable):
    """The answer of `match`: as many pairs as the smaller side has components.

    Attributes
    ----------
    first, second : ndarray of int, shape (m,)
        Component ``first[i]`` of the one is component ``second[i]`` of the other.
    similarity : ndarray of shape (m,)
        The absolute cosine between their patterns over the channels.
    sign : ndarray of shape (m,)
        What to multiply the second by, for it to point as the first does.
    """

    first: Array
    second: Array
    similarity: Array
    sign: Array


def match(result: ICAResult, other: ICAResult | Any) -> Match:
    """Pair components one to one by their patterns over the channels, for the greatest total similarity.

    Parameters
    ----------
    result : ICAResult
    other : ICAResult, or array of shape (p,) or (p, m)
        Another fit on the same channels, or templates as columns.

    Returns
    -------
    Match

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3)) @ [[3, 2, 1], [0, 1, 0], [0, 0, 0.5]]
    >>> pair = match(fastica_jit.fastica(X), [0, -1, 0])
    >>> pair.first, pair.sign
    (array([1]), array([-1.]))
    """
    if isinstance(other, ICAResult):
        ours, theirs = result.whitening.columns, other.whitening.columns
        if ours and theirs and label_texts(ours) != label_texts(theirs):
            raise ValueError("The two fits name or order their columns differently.")
        other = other.mixing
    patterns = checks.matrix("other", np.asarray(other)[:, None] if np.ndim(other) == 1 else other)
    if len(patterns) != len(result.mixing):
        raise ValueError(
            f"other must have a row for each of the {len(result.mixing)} channels, not {len(patterns)}."
        )
    if not patterns.any(axis=0).all():
        raise ValueError("A template is all zeros.")
    scale = result.whitening.scale
    cosines = unit_rows(result.mixing.T / scale) @ unit_rows(patterns.T / scale).conj().T
    first, second = pair_up(cosines)
    paired = cosines[first, second]
    return Match(first, second, np.abs(paired), phases(paired))
