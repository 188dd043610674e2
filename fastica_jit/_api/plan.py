"""FastICA's options, checked and resolved into what each phase shall do. Nothing here reads the data."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._backends.mapping import check_columns
from .._contrasts import BUILT_IN, Fun, LogCosh, contrast_of
from .._core import checks
from .._core.contrast import Contrast
from .._core.recording import Recording
from .._core.types import Algorithm, Components, Searched, Seed, Sign
from .._prepare.axes import Axes, count_of
from .._prepare.given import corrected_identity_axes, identity_axes, reused_axes
from .._prepare.prepared import Prepared
from .._prepare.preparing import precision_for, prepare, prepare_on
from .._result import ICAResult, Whitening
from .._result.order import as_found, following
from .._result.report import Finished, Method, finished, unfinished
from .._solvers.driver import Driver
from .._solvers.position import Position
from .._solvers.resuming import estimate_at, resume
from .._solvers.stages import ALGORITHMS, Solver
from .starts import EarlierStart, MatrixStart, RandomStart, Start, checked_matrix

SECOND_LOOKS = "auto", "adaptive"
FOR_REAL_DATA = "adaptive", "skew"


class Pca(NamedTuple):
    n_components: int | None
    screen: bool


class _Search(NamedTuple):
    n_axes: Components
    name: str
    """Of the option that has set them."""
    n_sought: Components = None


@dataclass(frozen=True)
class Plan:
    prepare: Callable[[Recording], Prepared]
    start: Start
    solver: Solver
    method: Method
    pca: Pca | None = None
    """What `prepare` does, if it is PCA to a count, and all those axes are separated."""
    n_sought: Components = None
    """If that may be fewer than the axes."""
    may_fall_short: bool = False

    def count_on(self, axes: Axes) -> int:
        """How many components there will be."""
        width = len(axes.matrix)
        count = count_of(self.n_sought, axes.shares(axes.inverse)) if self.n_sought else width
        if count > width and not self.may_fall_short:
            raise ValueError(
                f"n_components={self.n_sought} is more than the {width} directions that are searched. "
                f"X has rank {axes.rank}; n_pca must be within that, and at least n_components."
            )
        return min(count, width)

    def solve(self, prepared: Prepared, driver: Driver, state: Position | None) -> Finished:
        count = self.count_on(prepared.axes)
        if state is None or len(state.w) > count:  # a search for candidates is short, and begins anew
            w = self.start.on(prepared.axes, count)
            solution = self.solver.solve(prepared.samples, w, driver, self.start.kind)
        else:
            solution = resume(self.solver, prepared.samples, state, driver)
        return finished(prepared, solution, driver.course, self.method)

    def state(self, driver: Driver) -> Position | None:
        return driver.position

    def estimate(self, prepared: Prepared, driver: Driver, state: Position) -> ICAResult:
        w = estimate_at(self.solver, state)[: self.count_on(prepared.axes)]
        return unfinished(prepared, w, driver.course, self.method)


def plan_fastica(
    recording: Recording,
    n_components: Components,
    *,
    algorithm: Algorithm,
    fun: Fun,
    whiten: bool | Whitening,
    screen: bool,
    w_init: Any,
    tol: float,
    textbook: bool,
    rng: Seed,
    n_pca: Searched = None,
    sign: Sign = "mixing",
    may_fall_short: bool = False,
) -> Plan:
    """If it `may_fall_short`, too low a rank gives fewer components instead of an error."""
    contrast = checked_contrast(algorithm, fun)
    name = _name_of(fun)
    n_components = checks.components(n_components, recording.n_columns)
    search = _search(n_components, n_pca, whiten, recording.n_columns)
    screen = checks.flag("screen", screen)
    if recording.is_complex and name in FOR_REAL_DATA:
        raise ValueError(f"fun={name!r} is for real data. For complex X use 'logcosh', 'exp' or 'cube'.")
    start = _start(recording, w_init, rng)
    method = replace(method_for(algorithm, contrast), sign=sign)
    checks.sign_suits(sign, recording.is_complex)

    if textbook:
        if name == "adaptive":
            raise ValueError(
                "textbook=True is the plain iteration with a fixed contrast, so not fun='adaptive'."
            )
        unscreened = functools.partial(prepare, screen=False, name=search.name)
        preparation = _preparation(recording, search, whiten, unscreened, np.float64, identity_axes)
        solver = Solver(contrast, algorithm, is_textbook=True)
        return Plan(preparation, start, solver, replace(method, arrange=as_found), n_sought=search.n_sought)

    if isinstance(w_init, ICAResult):
        method = replace(method, arrange=functools.partial(following, w_init))
    second_look = name if name in SECOND_LOOKS and not recording.is_complex else ""
    solver = Solver(contrast, algorithm, second_look, unmixes_peaks=bool(second_look))
    precision = precision_for(tol, contrast)
    by_pca = functools.partial(prepare, screen=screen, may_fall_short=may_fall_short, name=search.name)
    preparation = _preparation(recording, search, whiten, by_pca, precision, corrected_identity_axes)
    if may_fall_short and isinstance(start, MatrixStart):
        width = search.n_axes or recording.n_columns
        start = replace(start, may_be_cut=start.w_init.shape == (search.n_sought or width, width))
    if isinstance(whiten, Whitening) or not whiten or search.n_sought or isinstance(search.n_axes, float):
        return Plan(preparation, start, solver, method, None, search.n_sought, may_fall_short)
    return Plan(preparation, start, solver, method, Pca(search.n_axes, screen))


def solver_for(algorithm: Algorithm = "symmetric", fun: Fun = "auto") -> Solver:
    """For the functions that build on FastICA: real data, and no shared peaks."""
    name = _name_of(fun)
    return Solver(checked_contrast(algorithm, fun), algorithm, name if name in SECOND_LOOKS else "")


def method_for(algorithm: Algorithm, contrast: Contrast) -> Method:
    built_in = contrast if type(contrast) in BUILT_IN else None
    return Method(f"{algorithm} {contrast.label}", algorithm, built_in)


def checked_contrast(algorithm: Algorithm, fun: Fun) -> Contrast:
    checks.choice("algorithm", algorithm, ALGORITHMS)
    contrast = contrast_of(fun)
    _ = contrast.spread  # tries a user's function before any long work
    return contrast


def with_fun_args(fun: Fun, fun_args: dict[str, Any] | None) -> Fun:
    """`fun` with its arguments, as scikit-learn and MNE pass them."""
    if not fun_args:
        return fun
    if callable(fun):
        return functools.update_wrapper(functools.partial(fun, **fun_args), fun)
    alpha = fun_args.get("alpha", 1.0)
    if not 1 <= alpha <= 2:
        raise ValueError("alpha must be in [1,2]. For other values, pass fun=LogCosh(a).")
    return LogCosh(alpha) if alpha != 1 and fun in ("auto", "logcosh") else fun


def _name_of(fun: Fun) -> str:
    return fun if isinstance(fun, str) else ""


def _search(n_components: Components, n_pca: Searched, whiten: bool | Whitening, n_columns: int) -> _Search:
    if n_pca is None and whiten:
        return _Search(n_components, "n_components")
    n_axes = checks.searched("all" if n_pca is None else n_pca, n_columns)
    if isinstance(n_axes, int) and isinstance(n_components, int) and n_components > n_axes:
        raise ValueError(f"n_components={n_components} sources cannot be found in n_pca={n_axes} directions.")
    return _Search(n_axes, "n_pca", None if n_components == n_axes else n_components)


def _start(recording: Recording, w_init: Any, rng: Seed) -> Start:
    random = RandomStart(rng)  # which checks rng
    if w_init is None:
        return random
    if isinstance(w_init, ICAResult):
        check_columns(recording, w_init.whitening.channels)
        return EarlierStart(w_init)
    return MatrixStart(checked_matrix(w_init))


def _preparation(
    recording: Recording,
    search: _Search,
    whiten: bool | Whitening,
    by_pca: Callable[..., Prepared],
    precision: type,
    axes_if_white: Callable[[Recording], Axes],
) -> Callable[[Recording], Prepared]:
    if isinstance(whiten, Whitening):
        find_axes = functools.partial(reused_axes, axes=_leading_axes(whiten, search, recording))
        return functools.partial(prepare_on, find_axes=find_axes, precision=precision)
    if not isinstance(whiten, bool | np.bool_):
        raise ValueError(
            f"whiten={whiten!r}: pass True, False or a Whitening. Sources always have unit variance."
        )
    if whiten:
        return functools.partial(by_pca, n_components=search.n_axes, precision=precision)
    if search.n_axes not in (None, recording.n_columns):
        raise ValueError(
            "With whiten=False there is no PCA, so n_pca cannot reduce X. Select columns instead."
        )
    return functools.partial(prepare_on, find_axes=axes_if_white, precision=precision)


def _leading_axes(given: Whitening, search: _Search, recording: Recording) -> Axes:
    check_columns(recording, given.channels)
    if isinstance(search.n_axes, int) and search.n_axes > len(given.variances):
        raise ValueError(
            f"{search.name}={search.n_axes}, but the given whitening has {len(given.variances)} axes."
        )
    axes = given.reduced(search.n_axes)
    checks.rows_suffice(
        min(len(axes.matrix), len(axes.variances)), recording.n_rows, recording.n_columns, search.name
    )
    return axes
