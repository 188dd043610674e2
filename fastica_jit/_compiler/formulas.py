"""NumPy arithmetic on small arrays, compiled to a few loops.

Numba's own array expressions take a fifth of a second each to compile. So a formula is traced instead.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

from . import tracing
from .ir import Buffer, Value
from .jit import leaf
from .linking import Unit, parameters_of
from .loops import Loops, Stored, array_type
from .tracing import Traced


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function of arrays and numbers, without branches. On complex arrays it runs as it stands.

    It may use what `tracing` lists, and other formulas. np.eye, np.full and np.arange need `like=`.
    """
    return cast(Function, leaf(_Formula(function), function))


def numbers_below(stop: Any) -> Any:
    """np.arange, for a formula that has no array to be `like`."""
    return tracing.arange(stop) if isinstance(stop, Traced) else np.arange(stop)


class _Formula(Unit):
    def parameter_type(self, kind: Any, parameter: inspect.Parameter) -> Any:
        if isinstance(kind, types.Array):
            return types.Array(kind.dtype, kind.ndim, "C", readonly=True)
        return super().parameter_type(kind, parameter)

    def source(self) -> Any:
        names = ", ".join(parameters_of(self.function).parameters)
        code = compile(f"lambda {names}: traced(({names},))", inspect.getfile(self.function), "eval")
        return eval(code, {"__name__": self.function.__module__, "traced": intrinsic(self._traced())})

    def _traced(self) -> Any:
        def declare(typing_context: Any, kinds: Any) -> Any:
            given: list[Any] = []
            tracing.program.clear()
            answer = self.function(*(_argument(kind, given, place) for place, kind in enumerate(kinds)))
            parts = [
                _kept(part)
                for part in (answer if isinstance(answer, tuple) else [answer])
                if part is not None
            ]
            steps = tracing.program.copy()
            part_types = list(map(_type_of, parts))
            answer_type = (
                types.Tuple(part_types) if isinstance(answer, tuple) else (*part_types, types.none)[0]
            )

            def emit(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
                loops = Loops(context, builder)
                given.clear()
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, values[0])):
                    given.append(
                        Buffer.of(builder, kind, value)
                        if isinstance(kind, types.Array)
                        else Value(builder, value)
                    )
                for step in steps:
                    step(loops)
                results = [
                    loops.for_numba(part.stored()()) if part.ndim else part.at(loops, ()).ir for part in parts
                ]
                for array in loops.allocated:
                    if not any(part.ndim and part.stored()() is array for part in parts):
                        loops.release(array)
                if isinstance(answer, tuple):
                    return context.make_tuple(builder, answer_type, results)
                return (*results, context.get_dummy_value())[0]

            return answer_type(kinds), emit

        return declare


def _argument(kind: Any, given: list[Any], place: int) -> Traced | None:
    if kind == types.none:
        return None
    if not isinstance(kind, types.Array):
        return tracing.scalar(as_dtype(kind), lambda loops: given[place])

    def size(axis: int) -> Traced:
        return tracing.scalar(tracing.INT, lambda loops: given[place].shape[axis])

    sizes = [size(axis) for axis in range(kind.ndim)]
    return tracing.in_memory(
        as_dtype(kind.dtype), sizes, lambda loops, _: Stored(as_dtype(kind.dtype), given[place])
    )


def _kept(part: Traced) -> Traced:
    """As it is returned: an array in memory of its own, or a scalar at full width."""
    if part.ndim:
        return part if part.is_fresh else part.copy()
    return part.astype(np.float64) if part.dtype.kind == "f" else part


def _type_of(part: Traced) -> Any:
    return array_type(part.dtype, part.ndim) if part.ndim else numba.from_dtype(part.dtype)
