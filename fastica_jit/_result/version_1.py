"""What version 1 of the format, and the pickles of its time, kept only as words in `method`."""

from typing import Any

from .._contrasts import BUILT_IN


def fields_of_version_2(method: str, converged: bool) -> dict[str, Any]:
    """Such a `method` is "deflation exp(1.0) rescued", for example, or "jade"."""
    algorithm, *words = method.split()
    added: dict[str, Any] = {"stopped_by": "tolerance" if converged else "unknown"}
    if algorithm not in ("symmetric", "deflation"):
        return added | {"refinements": tuple(word for word in words if word in ("adaptive", "rescued"))}
    label, *refinements = words
    name, _, a = label.removesuffix(")").partition("(")
    kind = {kind.__name__.lower(): kind for kind in BUILT_IN}.get(name)
    parameters = [float(a)] if a else []
    fun = kind(*parameters) if kind else None
    return added | {"algorithm": algorithm, "fun": fun, "refinements": tuple(refinements)}
