"""The marks that say how a function is compiled. That happens on first use, and is cached on disk."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, cast

import llvmlite.binding
import numba
import numpy as np
from numba import types
from numba.core import cgutils, config
from numba.extending import register_jitable
from numba.np.arrayobj import populate_array
from numpy.lib.mixins import NDArrayOperatorsMixin

from .linking import STRICT, Build, Unit, parameters_of

ENABLED = not config.DISABLE_JIT


inner = register_jitable(_nrt=False, **STRICT | {"fastmath": {"reassoc", "contract"}})
"""For short loops that are compiled into a kernel, and may sum in any order."""


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Always compiled, for each combination of argument types that it meets. It allocates nothing."""
    return cast(Function, leaf(Unit(function, _nrt=False), function, takes_complex=True))


def nested[Function: Callable[..., Any]](function: Function) -> Function:
    """For a part of kernels that Python never calls. It counts no references, so it must return no array."""
    Unit(function, _nrt=False, no_cpython_wrapper=True).stand_for(function)
    return function


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For one that does, and runs as Python on complex arrays. Real ones come contiguous, or `Strided`."""
    return kernel_or(function)(function)


def kernel_or[Function: Callable[..., Any]](in_numpy: Callable[..., Any]) -> Callable[[Function], Function]:
    """An allocating kernel for which `in_numpy` stands in, on complex arrays or without the compiler."""

    def mark(function: Function) -> Function:
        return cast(Function, leaf(_OnContiguous(function), in_numpy))

    return mark


def control[Function: Callable[..., Any]](function: Function) -> Function:
    """Plain Python, unless compiled code calls it. It leaves all arithmetic on arrays to others."""
    return compiled_form_of(function)(function)


def compiled_form_of[Function: Callable[..., Any]](name: Any) -> Callable[[Function], Function]:
    """What compiled code runs where it calls `name`, a function or a class that it could not compile."""

    def register(function: Function) -> Function:
        Unit(function, no_cpython_wrapper=True).stand_for(name)
        return function

    return register


def table[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function without arguments. Python computes its array once, and compiled code reads that."""
    cached = functools.cache(function)
    _Table(cached).stand_for(cached)
    return cast(Function, cached)


def leaf(unit: Unit, stand_in: Callable[..., Any], takes_complex: bool = False) -> Callable[..., Any]:
    """A function that calls the build which suits its arguments."""
    variants: dict[tuple[object, ...], Callable[..., Any]] = {}

    def choose(arguments: tuple[Any, ...]) -> Callable[..., Any]:
        for place, argument in enumerate(arguments):
            if hasattr(argument, "__formula__"):  # an array on a device
                return lambda *given: given[place].__formula__(stand_in, given)
        is_compiled = ENABLED and (takes_complex or not any(map(_is_foreign, arguments)))
        return _entry(unit, arguments) if is_compiled else stand_in

    @functools.wraps(unit.function)
    def call(*arguments: Any) -> Any:
        key = tuple([(a.dtype, a.ndim, a.flags.num) if type(a) is np.ndarray else type(a) for a in arguments])
        variant = variants.get(key)
        if variant is None:
            variant = variants[key] = choose(arguments)
        return variant(*arguments)

    unit.stand_for(call)
    return call


def _is_foreign(argument: Any) -> bool:
    """Whether it is complex, or is being traced for another formula."""
    if isinstance(argument, np.ndarray):
        return argument.dtype.kind == "c"
    return isinstance(argument, NDArrayOperatorsMixin)


def _entry(unit: Unit, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """The build for such arguments. It gets a copy of any array that it cannot read in place."""
    defaults = [each.default for each in parameters_of(unit.function).parameters.values()][len(arguments) :]
    build = unit.build([numba.typeof(argument) for argument in (*arguments, *defaults)])
    are_copied = [
        isinstance(argument, np.ndarray) and kind.layout == "C" and not argument.flags.c_contiguous
        for argument, kind in zip(arguments, build.signature.args)
    ]

    def call(*given: Any) -> Any:
        return build.dispatcher(
            *[a.copy() if is_copied else a for a, is_copied in zip(given, are_copied)], *defaults
        )

    return call if defaults or any(are_copied) else build.dispatcher


class _OnContiguous(Unit):
    def parameter_type(self, kind: Any, parameter: inspect.Parameter) -> Any:
        return super().parameter_type(
            kind.copy(layout="C") if isinstance(kind, types.Array) else kind, parameter
        )


class _Table(Unit):
    def compile(self, kinds: tuple[Any, ...], symbol: str) -> Build:
        array = self.function()
        llvmlite.binding.add_symbol(symbol, array.ctypes.data)
        return Build(None, types.Array(numba.from_dtype(array.dtype), array.ndim, "C")(), symbol)

    def emit_call(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        symbol, array = self.link(context, ()).symbol, self.function()
        element = context.get_data_type(signature.return_type.dtype)
        data = builder.module.globals.get(symbol) or cgutils.add_global_variable(
            builder.module, element, symbol
        )
        shape, strides = (list(map(cgutils.intp_t, sizes)) for sizes in (array.shape, array.strides))
        view = context.make_array(signature.return_type)(context, builder)
        populate_array(view, data, shape, strides, array.itemsize, meminfo=None)
        return view._getvalue()
