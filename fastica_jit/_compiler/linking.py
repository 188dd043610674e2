"""Functions that are compiled and cached one by one, and call each other by name.

Left to itself, Numba copies all that a function calls into it, and optimises that anew for each caller.
"""

import functools
import hashlib
import importlib
import inspect
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, NamedTuple

import llvmlite.binding
import numba
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, fold_arguments, infer_global
from numba.extending import lower_builtin
from numpy.typing import NDArray

from .._runtime.forking import no_fork
from .._runtime.interrupts import interrupts_deferred
from .cache import compiled_through_cache
from .pipeline import LeanCompiler, only_young_garbage
from .target import FEATURES, PROCESSOR

type Strided = Annotated[NDArray[Any], "read-only, any strides"]
"""Marks an argument for which one compiled function serves every memory layout."""

STRICT = {"error_model": "numpy", "fastmath": False}
"""A function would otherwise inherit its caller's fastmath, under which checks for NaN vanish."""

_SCALARS = {"float": types.float64, "int": types.int64, "bool": types.boolean}
_UNITS: dict[tuple[str, str], "Unit"] = {}


class Build(NamedTuple):
    """A function, compiled for some types of arguments."""

    dispatcher: Any
    signature: Any
    symbol: str


class Unit:
    """A function that compiled code can call. A scalar argument takes the type of its annotation."""

    def __init__(self, function: Any, **options: Any) -> None:
        self.function, self.options = function, options
        self.name = function.__module__, function.__qualname__
        self._builds: dict[tuple[Any, ...], Build] = {}
        _UNITS[self.name] = self

    def build(self, kinds: Sequence[Any]) -> Build:
        kinds = tuple(map(self.parameter_type, kinds, parameters_of(self.function).parameters.values()))
        with no_fork:
            if kinds not in self._builds:
                # Numba stamps a cache file with one source file only, and updates its index without a lock.
                # A name for each build leaves nothing stale and nothing to race for.
                facts = repr((_digest(), self.name, kinds, numba.__version__, PROCESSOR, FEATURES))
                symbol = f"{self.function.__name__}_{hashlib.sha256(facts.encode()).hexdigest()[:16]}"
                with only_young_garbage(), interrupts_deferred():
                    self._builds[kinds] = self.compile(kinds, symbol)
        return self._builds[kinds]

    def parameter_type(self, kind: Any, parameter: inspect.Parameter) -> Any:
        hint = parameter.annotation
        if hint == Strided:
            return kind.copy(layout="A", readonly=True)
        return _SCALARS.get(getattr(hint, "__name__", hint), types.unliteral(kind))

    def source(self) -> Any:
        return self.function

    def compile(self, kinds: tuple[Any, ...], symbol: str) -> Build:
        source = self.source()
        named = FunctionType(source.__code__, source.__globals__)
        named.__qualname__ = symbol
        options = (
            STRICT | {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": LeanCompiler} | self.options
        )
        try:
            dispatcher = compiled_through_cache(numba.njit(**options)(named), kinds)
        except (RuntimeError, OSError):  # no writable folder, or a full disk, costs only the cache
            dispatcher = numba.njit(kinds, **options)(named)
        (result,) = dispatcher.overloads.values()
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        llvmlite.binding.add_symbol(symbol, address)
        return Build(dispatcher, result.signature, symbol)

    def signature(self, kinds: Sequence[Any], keywords: dict[str, Any]) -> Any:
        """Of a call from compiled code."""
        build = self.build(folded(self.function, kinds, keywords))
        return build.signature.replace(pysig=parameters_of(self.function))

    def link(self, context: Any, kinds: Sequence[Any]) -> Build:
        """The build for a caller, which then cannot be loaded from the cache without it."""
        context.environment.consts.append(_Dependency(self.name, tuple(kinds)))
        return self.build(kinds)

    def emit_call(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        status, answer = emit_unchecked(context, builder, self.link(context, signature.args), values)
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return answer

    def stand_for(self, name: Any) -> None:
        """Compiled code that calls `name`, a function or a class, shall call this."""
        declare(name, self.signature, self.emit_call, unit=self)


def unit_of(function: Any) -> Unit:
    return _UNITS[function.__module__, function.__qualname__]


def cache_folders() -> set[str | None]:
    """Where the builds of this process are kept. None stands for those that could not be."""
    builds = [build for unit in _UNITS.values() for build in unit._builds.values() if build.dispatcher]
    return {build.dispatcher.stats.cache_path for build in builds}


def declare(name: Any, signature: Callable[..., Any], emit: Callable[..., Any], **attributes: Any) -> None:
    """Teach Numba the type of a call to `name`, and its instructions."""
    infer_global(name, types.Function(template_for(name, signature, **attributes)))
    lower_builtin(name, types.VarArg(types.Any))(emit)


def template_for(name: Any, signature: Callable[..., Any], **attributes: Any) -> Any:
    members = {"key": staticmethod(name), "generic": staticmethod(signature), **attributes}
    return type(name.__name__, (AbstractTemplate,), members)


def emit_unchecked(context: Any, builder: Any, build: Build, values: Sequence[Any]) -> tuple[Any, Any]:
    """A call's status, and its answer."""
    answer_type, kinds = build.signature.return_type, build.signature.args
    function_type = context.call_conv.get_function_type(answer_type, kinds)
    callee = cgutils.get_or_insert_function(builder.module, function_type, build.symbol)
    return context.call_conv.call_function(builder, callee, answer_type, kinds, values)


def folded(function: Any, kinds: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """The type of each parameter in a call, which may name some and leave out others."""

    def given(place: int, parameter: Any, kind: Any) -> Any:
        return _SCALARS.get(getattr(parameter.annotation, "__name__", parameter.annotation), kind)

    def left_out(place: int, parameter: Any, default: Any) -> Any:
        return given(place, parameter, numba.typeof(default))

    return fold_arguments(parameters_of(function), kinds, keywords, given, left_out, None)


parameters_of = functools.cache(inspect.signature)


class _Dependency(NamedTuple):
    """Numba pickles it along with a cached caller, which may be a user's, and unpickles it first."""

    name: tuple[str, str]
    kinds: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (_digest(), self.name, pickle.dumps(self.kinds))


def _load(digest: str, name: tuple[str, str], pickled_kinds: bytes) -> _Dependency:
    """Users' caches name this function, so it stays where it is."""
    if digest != _digest():
        raise OSError("fastica_jit has changed since this was cached.")  # Numba takes that for a miss
    importlib.import_module(name[0])
    kinds = pickle.loads(pickled_kinds)
    _UNITS[name].build(kinds)
    return _Dependency(name, kinds)


@functools.cache
def _digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
