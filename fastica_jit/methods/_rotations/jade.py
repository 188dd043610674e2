"""JADE (Cardoso and Souloumiac, 1993)."""

import functools

from ..._backends.opening import opened_real
from ..._core.types import Components, Data, Sign
from ..._result import ICAResult
from ..._result.report import Method, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.driver import Callback, Driver
from .cumulants import Cumulants, prepare_for_cumulants
from .jacobi import diagonalize


def jade(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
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
    screen, sign, tol, max_iter, workers, memory, progress, callback : optional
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
    method = Method("jade", sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        prepared = prepare_for_cumulants(recording, n_components, screen, "jade")
        cumulants = Cumulants.of(prepared.samples)
        significance = functools.partial(cumulants.significance, with_skewness=False)
        solution = diagonalize(cumulants.matrices(), significance, driver)
        return report(prepared, solution, driver.course, method)
