"""The way from Python into a compiled function, and back.

Numba's own takes longer to compile than a formula does. It also calls Python for each array that it returns,
where Ctrl-C becomes a SystemError.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

_OBJECTS = {"ndarray": np.ndarray} | {
    name: np.dtype(name) for name in ("bool", "int32", "int64", "float32", "float64")
}

for _name in _OBJECTS:
    llvmlite.binding.add_symbol(f"numpy_{_name}", id(_OBJECTS[_name]))


def emit_entry(context: Any, library: Any, described: Any, *_: Any, **options: Any) -> None:
    """The dispatcher has checked the types, so only memory can fail."""
    module, pointer = context.create_module("entry"), cgutils.voidptr_t
    entry = ir.Function(module, ir.FunctionType(pointer, [pointer] * 3), described.llvm_cpython_wrapper_name)
    builder = ir.IRBuilder(entry.append_basic_block())
    python, kinds = context.get_python_api(builder), described.argtypes
    given = [python.tuple_getitem(entry.args[1], place) for place in range(len(kinds))]
    values = [python.to_native_value(kind, argument).value for kind, argument in zip(kinds, given)]

    thread = python.save_thread()
    function = context.declare_function(module, described)
    status, answer = context.call_conv.call_function(builder, function, described.restype, kinds, values)
    python.restore_thread(thread)
    for kind, value in zip(kinds, values) if context.enable_nrt else ():
        context.nrt.decref(builder, kind, value)
    with builder.if_then(status.is_error, likely=False):
        python.err_set_none("PyExc_MemoryError")
        builder.ret(python.get_null_object())
    builder.ret(_boxed(python, described.restype, answer))
    library.add_ir_module(module)


def _object(module: Any, symbol: str) -> Any:
    return module.globals.get(symbol) or ir.GlobalVariable(module, cgutils.int8_t, symbol)


def _boxed(python: Any, kind: Any, value: Any) -> Any:
    builder = python.builder
    if isinstance(kind, types.BaseTuple):
        boxed = python.tuple_new(len(kind))
        for place, member in enumerate(kind):
            python.tuple_setitem(boxed, place, _boxed(python, member, builder.extract_value(value, place)))
        return boxed
    if not isinstance(kind, types.Array):
        return python.from_native_value(kind, value)
    cls, dtype = (_object(builder.module, f"numpy_{name}") for name in ("ndarray", kind.dtype))
    fields = builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)
    arguments = fields, cls, cgutils.int32_t(kind.ndim), cgutils.int32_t(int(kind.mutable)), dtype
    adapt_type = ir.FunctionType(cgutils.voidptr_t, [argument.type for argument in arguments])
    adapt = cgutils.get_or_insert_function(builder.module, adapt_type, "NRT_adapt_ndarray_to_python_acqref")
    boxed = builder.call(adapt, arguments)
    python.context.nrt.decref(builder, kind, value)
    return boxed
