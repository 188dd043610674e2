"""JADE (Cardoso and Souloumiac, 1993)."""

import functools

from .. import _checks
from .._backends.runtime import Memory
from .._fit import opened, report
from .._monitor import Callback
from .._prepare.stage import prepare
from .._prepare.whitening import Components
from .._result import ICAResult
from .._types import Data
from ._cumulants import Cumulants, require_room
from ._jacobi import diagonalize


def jade(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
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
    screen, tol, max_iter, workers, memory, progress, callback : optional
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
        prepared = prepare(source, n_components, screen)
        require_room(source, len(prepared.axes.matrix), "jade")
        cumulants = Cumulants.of(prepared.samples)
        significance = functools.partial(cumulants.significance, with_skewness=False)
        solution = diagonalize(cumulants.matrices(), significance, tol, max_iter, source.runtime.monitor)
        return report(source, prepared, solution, "jade")
