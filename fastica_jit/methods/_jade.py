"""JADE (Cardoso and Souloumiac, 1993)."""

import functools

from .. import _checks
from .._backends.runtime import Memory
from .._fit import opened, report, whiten_and_solve
from .._monitor import Callback
from .._passes import Recording, Samples
from .._result import ICAResult
from .._solvers.state import Solution
from .._solvers.whitening import Axes, Components
from .._types import Data
from ._cumulants import Cumulants, require_room
from ._jacobi import diagonalize


def jade(
    X: Data,
    n_components: Components = None,
    *,
    tol: float = 1e-10,
    max_iter: int = 1000,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> ICAResult:
    """ICA by joint diagonalisation of all fourth-order cumulants: one pass, and no random start.

    It needs 20 k^4 bytes for k components (0.3 GB for 64), and refuses more than fit in `memory`.
    At most one source may have zero excess kurtosis.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, float or None
    tol, max_iter, workers, memory, progress, callback : optional
        As for `fastica`. A step is one sweep over all pairs.

    Returns
    -------
    ICAResult

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).uniform(size=(5000, 3))
    >>> fastica_jit.amari_distance(jade(X).unmixing, np.eye(3)) < 0.03
    True
    """
    tol, max_iter = _checks.stopping_rule(tol, max_iter)
    with opened(X, workers, memory, progress, callback) as source:
        require_room(source, n_components, "jade")

        def solve(samples: Samples, axes: Axes, recording: Recording) -> Solution:
            require_room(source, samples.width, "jade")
            cumulants = Cumulants.of(samples)
            gaussian = functools.partial(cumulants.gaussian, with_skewness=False)
            return diagonalize(cumulants.matrices(), gaussian, tol, max_iter, source.runtime.monitor)

        return report(source, whiten_and_solve(source, n_components, solve, bounded=False), "jade")
