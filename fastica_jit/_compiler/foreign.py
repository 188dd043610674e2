"""Calls from compiled code to an address: a task, or a routine of SciPy's BLAS and LAPACK."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from .._runtime.forking import imported
from .jit import table
from .linking import declare, unit_of

ROUTINES = {
    "sgemm": "blas",
    "dgemm": "blas",
    "dgeqrf": "lapack",
    "dgesdd": "lapack",
    "dgesv": "lapack",
    "dorgqr": "lapack",
    "dsyevd": "lapack",
}


@intrinsic
def call_at(typing_context: Any, address: Any, first: Any, second: Any) -> Any:
    """A function of two words, which gives one."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        function_type = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * 2)
        return builder.call(builder.inttoptr(values[0], function_type.as_pointer()), values[1:])

    return types.intp(types.intp, types.intp, types.intp), emit


@table
def _addresses() -> Any:
    modules = [imported(f"scipy.linalg.cython_{library}").__name__ for library in ROUTINES.values()]
    return np.array(list(map(get_cython_function_address, modules, ROUTINES)))


def fortran(*names: str) -> Callable[..., int]:
    """A routine, for kernels. Of two names, the first is for float32.

    It takes arrays, numbers and letters, and gives LAPACK's `info`. Numba's own take seconds to compile.
    """

    def routine(*arguments: Any) -> int:
        raise NotImplementedError("Only compiled code can call this.")

    def emit(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        real = next(kind.dtype for kind in signature.args if isinstance(kind, types.Array))
        name = names[0] if real == types.float32 else names[-1]

        def reference(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.StringLiteral):
                return cgutils.alloca_once_value(builder, cgutils.int8_t(ord(kind.literal_value)))
            wanted = real if isinstance(kind, types.Float) else types.intc
            return cgutils.alloca_once_value(builder, context.cast(builder, value, kind, wanted))

        info = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
        references = [*map(reference, signature.args, values), info][
            : len(values) + (ROUTINES[name] != "blas")
        ]
        table_type = unit_of(_addresses).build(()).signature
        addresses = unit_of(_addresses).emit_call(context, builder, table_type, ())
        data = context.make_array(table_type.return_type)(context, builder, addresses).data
        address = builder.load(cgutils.gep(builder, data, list(ROUTINES).index(name)))
        function_type = ir.FunctionType(ir.VoidType(), [each.type for each in references])
        builder.call(builder.inttoptr(address, function_type.as_pointer()), references)
        return builder.load(info)

    declare(routine, lambda kinds, keywords: types.intc(*kinds), emit, prefer_literal=True)
    return routine
