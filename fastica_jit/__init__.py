"""Independent component analysis on vectorised Numba kernels.

Start with `fastica`. The submodules `methods`, `analysis`, `plot`, `sklearn` and `mne` are imported
only on request.
"""

from ._api import fastica
from ._backends.choose import transposed
from ._checks import ConvergenceWarning
from ._contrasts import Exp, LogCosh
from ._monitor import Iteration
from ._result import ICAResult, Whitening, load
from ._steps import amari_distance, covariance, fixed_point_update, orthogonalize, whitening

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "Exp",
    "ICAResult",
    "Iteration",
    "LogCosh",
    "Whitening",
    "amari_distance",
    "covariance",
    "fastica",
    "fixed_point_update",
    "load",
    "orthogonalize",
    "transposed",
    "whitening",
]
