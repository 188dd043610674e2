"""Compilation on first use, cached on disk."""

import functools
import hashlib
import pickle
import types
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core import config
from numba.extending import overload, register_jitable

from .._core.types import Array
from .._runtime.forking import no_fork
from .layout import FEATURES

ENABLED = not config.DISABLE_JIT
BAKED_IN = "_kernels/**/*.py", "_contrasts.py", "_core/*.py", "_runtime/*.py", "nopython.py"

Answer = TypeVar("Answer")
Strided: TypeAlias = Annotated[Array, "read-only, any strides"]
"""Marks an argument for which one compiled kernel serves every memory layout."""


_NESTED = {"_nrt": False, "error_model": "numpy", "fastmath": False}
"""A function would otherwise inherit its caller's fastmath, under which checks for NaN vanish."""
nested = register_jitable(**_NESTED)
"""For the functions that kernels call. They allocate nothing, and so count no references."""
inner = register_jitable(**_NESTED | {"fastmath": {"reassoc", "contract"}})
"""The same for short loops that may sum in any order."""
spliced = numba.njit(inline="always")
"""For those that only call others. Numba optimises all that a function calls anew for each caller."""


def kernel(function: Callable[..., Answer], allocates: bool = False) -> Callable[..., Answer]:
    """Compile `function` for each combination of argument types that it meets. Kernels may call it too."""
    compiled: dict[tuple[object, ...], Callable[..., Answer]] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Answer:
        key = tuple([(a.dtype, a.flags.writeable) if type(a) is np.ndarray else type(a) for a in arguments])
        variant = compiled.get(key)
        if variant is None:
            variant = compiled[key] = _compile(cast(types.FunctionType, function), arguments, allocates)
        return variant(*arguments)

    overload(call, jit_options=_NESTED | {"_nrt": allocates}, strict=False)(lambda *_: function)
    return call


def allocating_kernel(function: Callable[..., Answer]) -> Callable[..., Answer]:
    """For one that calls NumPy. Counting its references takes time to compile."""
    return kernel(function, allocates=True)


@no_fork
def _compile(function: types.FunctionType, arguments: tuple[Any, ...], allocates: bool) -> Callable[..., Any]:
    signature = tuple(
        numba.typeof(argument).copy(layout="A", readonly=True) if hint == Strided else numba.typeof(argument)
        for argument, hint in zip(arguments, function.__annotations__.values())
    )
    # Numba names cache files after the function, stamps them with its own source file only, and
    # updates their index without a lock. A name per build leaves nothing stale and nothing to race for.
    build = repr((source_digest(), signature, numba.__version__, config.CPU_NAME, FEATURES))
    variant = types.FunctionType(function.__code__, function.__globals__)
    stamp = hashlib.sha256(build.encode()).hexdigest()[:16]
    variant.__qualname__ = f"{function.__name__}_{stamp}"
    options = _NESTED | {"_nrt": allocates, "nogil": True, "no_cfunc_wrapper": True}
    try:
        return _cached(numba.njit(cache=True, **options)(variant), signature)
    except (RuntimeError, OSError):  # no writable folder, or a full disk, costs only the cache
        return numba.njit(signature, **options)(variant)


def _cached(dispatcher: Any, signature: tuple[Any, ...]) -> Callable[..., Any]:
    try:
        dispatcher.compile(signature)
    except (EOFError, pickle.UnpicklingError):
        dispatcher.recompile()  # forgets the damaged file, which Numba would never rewrite
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@functools.cache
def source_digest() -> str:
    """Of every file from which a kernel can take code or a constant. The import contract allows no others."""
    package = Path(__file__).parent.parent
    sources = [path for pattern in BAKED_IN for path in sorted(package.glob(pattern))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
