"""Names for the kinds of value that cross module boundaries."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Scalar: TypeAlias = Any
"""A number or a boolean that a formula gives: NumPy's or Python's."""
Data: TypeAlias = Any
"""Whatever a back end accepts: an array, a frame, a file's dataset, a list of recordings."""
Components: TypeAlias = int | float | None
"""The `n_components` option: a count, a share of the variance, or None for the rank."""
Algorithm: TypeAlias = Literal["symmetric", "deflation"]
Sign: TypeAlias = Literal["mixing", "skew"]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
