"""Independent component analysis on vectorised Numba kernels.

Start with `fastica`. The submodules `methods`, `analysis`, `plot`, `sklearn`, `mne`, `audio`, `nopython`
and `compare` are imported only on request.
"""

from ._api.batch import fastica_batch
from ._api.fastica import fastica
from ._api.steps import amari_distance, covariance, fixed_point_update, orthogonalize, whitening
from ._api.stream import Stream
from ._backends.stores import transposed
from ._contrasts import Exp, LogCosh
from ._core.checks import ConvergenceWarning
from ._result import ICAResult, Whitening
from ._result.archive import load
from ._result.batch import BatchResult
from ._solvers.driver import Iteration

__version__ = "0.2.0"
__all__ = [
    "BatchResult",
    "ConvergenceWarning",
    "Exp",
    "ICAResult",
    "Iteration",
    "LogCosh",
    "Stream",
    "Whitening",
    "amari_distance",
    "covariance",
    "fastica",
    "fastica_batch",
    "fixed_point_update",
    "load",
    "orthogonalize",
    "transposed",
    "whitening",
]
