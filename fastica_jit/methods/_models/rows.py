"""For the methods that fit their model to some rows in memory."""

import numpy as np

from ..._backends.arrays import ArrayRecording
from ..._core.recording import Recording
from ..._core.request import Projection
from ..._core.samples import Samples
from ..._core.types import Array
from ..._runtime.runtime import Runtime


def spread_rows(recording: Recording, most: int, generator: np.random.Generator) -> Array:
    """All rows in float64, or `most` of them drawn at random."""
    n = recording.n_rows
    index = np.arange(n) if n <= most else np.sort(generator.choice(n, most, replace=False))
    return recording.take(index).astype(np.float64)


def as_samples(rows: Array, runtime: Runtime) -> Samples:
    """Rows in memory behind the pass interface, as they are."""
    width = rows.shape[1]
    unchanged = Projection(np.zeros(width), np.eye(width), np.float32)
    return ArrayRecording(rows, runtime.inner()).pack(unchanged)
