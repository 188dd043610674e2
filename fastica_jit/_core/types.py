"""Names for the kinds of value that cross module boundaries."""

import os
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Scalar = Any
"""A number or a boolean that a formula gives: NumPy's or Python's."""
type Data = Any
"""Whatever a back end accepts: an array, a frame, a file's dataset, a list of recordings."""
type Components = int | float | None
"""The `n_components` option: a count, a share of the variance, or None for the rank."""
type Searched = Components | Literal["all"]
type Algorithm = Literal["symmetric", "deflation"]
type Sign = Literal["mixing", "skew"]
type Seed = int | np.random.Generator | np.random.RandomState | None
type Path = str | os.PathLike[str]
