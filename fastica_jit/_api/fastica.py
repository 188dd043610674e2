"""The main function: open, prepare, solve, report."""

from typing import Any

from .._backends.opening import opened
from .._backends.own_contrast import taking_numpy_too
from .._contrasts import Fun
from .._core.types import Algorithm, Components, Data, Path, Searched, Seed, Sign
from .._result import ICAResult, Whitening
from .._result.report import with_warnings
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._solvers.driver import Callback, Driver
from .checkpoint import Checkpoint
from .plan import plan_fastica
from .running import run


def fastica(
    X: Data,
    n_components: Components = None,
    *,
    n_pca: Searched = None,
    algorithm: Algorithm = "symmetric",
    fun: Fun = "auto",
    whiten: bool | Whitening = True,
    screen: bool = True,
    sign: Sign = "mixing",
    w_init: Any = None,
    tol: float | None = None,
    max_iter: int = 1000,
    textbook: bool = False,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: Path | None = None,
) -> ICAResult:
    """Separate linearly mixed, independent, non-Gaussian sources.

    Parameters
    ----------
    X : data of shape (n_samples, n_features)
        A real or complex array of any type and layout, a masked array, a frame, a sparse matrix, a
        memory map, an HDF5 or Zarr dataset, a Dask or GPU array, or a list of recordings with the
        same channels, each of which is centred on its own mean for the fit. It is never changed.
    n_components : int, float or None
        A count, or a share of the variance between 0 and 1, to which PCA reduces the data first.
        None keeps the rank.
    n_pca : int, float, "all" or None
        Seek the `n_components` clearest sources among so many principal directions, instead of reducing
        the data to `n_components`. That finds faint sources beneath louder noise.
    algorithm : {"symmetric", "deflation"}
        Estimate all components alike, or each one orthogonal to those before it.
    fun : str, LogCosh, Exp or callable
        The contrast, which measures how far a component is from Gaussian: "logcosh", "exp", "cube" or
        "skew". "adaptive" fits one to each component's histogram, and may leave the sources slightly
        correlated. "auto" is logcosh, and fits one only where logcosh is blind; it too leaves two
        sources correlated if they share a huge peak.
        A callable takes y of shape (k, m) and returns g(y) and g'(y).
    whiten : bool or Whitening
        False says that X is white already, which is checked; all its columns are searched. A `Whitening`
        is reused.
    screen : bool
        Leave gaps and glitches out of the fit where they would cost a source, and list them in
        `outliers`. False keeps every row, and so does any `whiten` other than True.
    sign : {"mixing", "skew"}
        ICA cannot know a source's sign. "mixing" makes the largest entry of its pattern positive, and
        "skew" its long tail, where a word embedding or a gene module has its meaning. That is for real data.
    w_init : array of shape (k, k) or (k, n_pca), or ICAResult, optional
        A start in whitened space; or an earlier result on the same channels, whose order and signs
        the components then keep. Its rank may differ.
    tol : float, optional
        The fit ends when one more step would change no component's direction by more than this, as
        1 - |cos| of the angle. None means 1e-8, but also ends a fit that after 200 steps on all rows
        gains less than the contrast's sampling error.
    max_iter : int
        The most steps; in deflation, for each component.
    textbook : bool
        Run only the published iteration: all samples, float64, no safeguards and no reordering.
    rng : int, Generator or None
        Seeds the start. The same call gives the same answer; None draws fresh entropy.
    workers : int, optional
        Threads; by default, all that the process may use. The answer does not depend on it.
    memory : int or str, optional
        A bound on what the fit allocates, in bytes or as text like "256 MB".
        By default, 80% of what is free.
    progress : bool, optional
        By default a line of progress appears after two seconds, on a terminal or in a notebook.
    callback : callable, optional
        Called with an `Iteration` after each step. Returning True stops the fit.
    checkpoint : path, optional
        The fit is saved there as it goes, and the same call goes on from that file. With or without
        it, a KeyboardInterrupt has the estimate so far as its `result`, or None.

    Returns
    -------
    ICAResult

    Warns
    -----
    ConvergenceWarning
        If some components have not converged, or all look Gaussian.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> sources = np.random.default_rng(0).laplace(size=(10_000, 3))
    >>> mixing = np.array([[1, 1, 1], [0.5, 2, 1], [1.5, 1, 2]])
    >>> result = fastica(sources @ mixing.T)
    >>> fastica_jit.amari_distance(result.unmixing, mixing) < 0.02
    True
    """
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    options: dict[str, Any] = {
        "n_components": n_components,
        "n_pca": n_pca,
        "algorithm": algorithm,
        "fun": taking_numpy_too(fun, X),
        "whiten": whiten,
        "screen": screen,
        "sign": sign,
        "w_init": w_init,
        "textbook": textbook,
        "rng": rng,
    }
    with opened(X, runtime) as recording:
        plan = plan_fastica(recording, tol=driver.tol, **options)
        file = Checkpoint.at(checkpoint, "fastica", tol=tol, **options)
        return with_warnings(run(plan, recording, driver, file), driver.was_stopped, plan.method)
