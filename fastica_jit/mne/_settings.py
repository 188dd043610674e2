"""From MNE's settings to a method's options, and back to a true record of what ran."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .. import methods
from .._api.fastica import fastica
from .._api.plan import with_fun_args
from .._backends.opening import InOneUnit
from .._contrasts import LogCosh
from .._core import checks
from .._core.contrast import Contrast
from .._core.types import Components, Data, Seed
from .._result import ICAResult
from .._runtime.budget import Memory
from ._prewhitening import Prewhitening

METHODS: dict[str, Callable[..., ICAResult]] = {
    "fastica": fastica,
    "infomax": methods.infomax,
    "amica": methods.amica,
    "jade": methods.jade,
    "sobi": methods.sobi,
}
NOT_RECORDED = "rng", "workers", "memory", "progress", "callback", "checkpoint"
"""The seed has a place of its own, and the others do not define the fit."""
N_LAGS, LAG_SECONDS = 12, 0.008
"""SOBI's lags span a tenth of a second, which is one period of the alpha rhythm."""


@dataclass(frozen=True)
class Settings:
    method: str
    options: dict[str, Any]
    """All of the method's keywords, with their defaults."""

    @classmethod
    def of(
        cls,
        method: str,
        fit_params: dict[str, Any] | None,
        max_iter: int | str,
        random_state: Seed,
        options: dict[str, Any],
    ) -> Self:
        checks.choice("method", method, [*METHODS, "picard", "jamica"])
        given = dict(fit_params or {})
        if twice := given.keys() & options.keys():
            raise TypeError(f"{min(twice)} is given twice: as a keyword, and in fit_params.")
        method, given = _in_our_words(method, given | options)
        parameters = inspect.signature(METHODS[method]).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
        if method == "sobi":
            defaults["lags"] = None  # they follow the sampling rate
        if max_iter != "auto":
            given.setdefault("max_iter", max_iter)  # as in MNE, fit_params has the last word
        if random_state is not None and given.setdefault("rng", random_state) is not random_state:
            raise TypeError("Pass either rng or random_state, not both.")
        if "rng" not in defaults:
            given.pop("rng", None)  # nothing is random
        if unknown := given.keys() - defaults.keys():
            raise TypeError(
                f"method={method!r} has no option {min(unknown)!r}. It takes {', '.join(defaults)}."
            )
        return cls(method, defaults | given)

    @property
    def memory(self) -> Memory:
        return self.options["memory"]

    @property
    def workers(self) -> int | None:
        return self.options["workers"]

    def for_rows(self, rate: float, n_rows: int) -> Self:
        """With SOBI's lags, if none were given."""
        if self.options.get("lags", ()) is not None:
            return self
        step = max(1, min(round(LAG_SECONDS * rate), n_rows // (2 * N_LAGS)))
        return replace(self, options=self.options | {"lags": range(step, (N_LAGS + 1) * step, step)})

    def fit(
        self, data: Data, n_components: Components, prewhitening: Prewhitening, memory: Memory
    ) -> ICAResult:
        options = self.options | {"memory": memory}
        earlier = options.get("w_init")
        if isinstance(earlier, ICAResult) and len(earlier.mean) == data.shape[1]:  # or the fit refuses it
            options["w_init"] = prewhitening.done(earlier)
        try:
            return METHODS[self.method](InOneUnit(data), n_components, **options)
        except KeyboardInterrupt as interrupt:
            estimate = getattr(interrupt, "result", None)
            vars(interrupt)["result"] = estimate and prewhitening.undone(estimate)
            raise

    def record(self, ica: Any) -> None:
        """In MNE's words, and in types that its files can hold."""
        used = {name: value for name, value in self.options.items() if name not in NOT_RECORDED}
        if used.get("algorithm") == "symmetric":
            used["algorithm"] = "parallel"
        if isinstance(fun := used.get("fun"), LogCosh):
            used |= {"fun": "logcosh", "fun_args": {"alpha": fun.a}}
        ica.method = self.method
        ica.fit_params = {name: _plain(value) for name, value in used.items()}
        ica.max_iter = self.options["max_iter"]
        ica.random_state = self.options.get("rng")


def _in_our_words(method: str, given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Picard with its orthogonal constraint solves FastICA's problem, and without it that of Infomax."""
    if method == "picard":
        if given.get("fun") == "tanh":
            del given["fun"]
        method = "fastica" if given.pop("ortho", True) else "infomax"
        extended = bool(given.pop("extended", False))
        given |= {"extended": extended} if method == "infomax" else {}
    if method == "fastica":
        given["fun"] = with_fun_args(given.get("fun", "auto"), given.pop("fun_args", None))
        given.pop("whiten_solver", None)  # it cannot change the answer
        if given.get("algorithm") == "parallel":
            given["algorithm"] = "symmetric"
    return "amica" if method == "jamica" else method, given


def recorded_options(ica: Any) -> dict[str, Any]:
    """An ICA's `fit_params`, as `fit_ica` takes them. Of objects they hold only the names."""
    options = dict(ica.fit_params)
    if isinstance(options.get("w_init"), str):
        options["w_init"] = None
    fun = getattr(getattr(ica, "result_", None), "fun", None)
    if fun is not None and options.get("fun") == fun.label:
        options["fun"] = fun
    return options


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | list | tuple | range):
        return np.asarray(value).tolist()
    if value is None or isinstance(value, str | int | float | dict):
        return value
    if isinstance(value, Contrast):
        return value.label
    return getattr(value, "__name__", type(value).__name__)
