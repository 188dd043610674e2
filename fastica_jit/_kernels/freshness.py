"""Numba caches a user's function with its own copy of our kernels, and watches only the user's file."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from .jit import source_digest


@intrinsic
def stamp(typing_context: Any) -> Any:
    """Make any cached function that calls this one compile anew after the package has changed."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.environment.consts.append(_Stamp())  # Numba pickles these along with every caller
        return context.get_dummy_value()

    return types.none(), emit


class _Stamp:
    def __reduce__(self) -> tuple[Any, ...]:
        return _unless_stale, (source_digest(),)


def _unless_stale(digest: str) -> _Stamp:
    """Users' caches name this function, so it stays where it is."""
    if digest != source_digest():
        raise OSError("fastica_jit has changed since this was cached.")  # Numba takes that for a miss
    return _Stamp()
