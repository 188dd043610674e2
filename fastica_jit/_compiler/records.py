"""Dataclasses that compiled code can make and change. There a record is one pointer, and cheap to pass."""

import dataclasses
import inspect
import operator
from typing import Any, cast, dataclass_transform

import numba
from numba import types
from numba.core.datamodel import default_manager, models
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.experimental.jitclass.base import imp_dtor
from numba.extending import NativeValue, lower_builtin, lower_getattr_generic, lower_setattr_generic, unbox

from .ir import data_of
from .linking import Unit, declare, folded, parameters_of, template_for

_METHODS: dict[Any, Unit] = {}


@dataclass_transform(eq_default=False)
def record[Class: type](cls: Class) -> Class:
    """A dataclass whose methods and properties are `control`. Its fields take the types of their values.

    One without fields is a choice of methods, and can be passed in from Python.
    """
    if "__dataclass_fields__" not in vars(cls):
        dataclasses.dataclass(eq=False)(cls)
    for base in cls.__mro__:
        for member in vars(base).values():
            function = getattr(member, "fget", member)
            if inspect.isfunction(function) and function.__name__[:2] != "__" and function not in _METHODS:
                _METHODS[function] = Unit(function, no_cpython_wrapper=True)
                lower_builtin(function, types.VarArg(types.Any))(_METHODS[function].emit_call)

    def signature(given: Any, keywords: Any) -> Any:
        kinds = [types.unliteral(kind) for kind in folded(cls, given, keywords)]
        return _Record(cls, kinds)(*kinds).replace(pysig=parameters_of(cls))

    declare(cls, signature, _emit_new)
    if not dataclasses.fields(cast(Any, cls)):
        setattr(cls, "_numba_type_", _Record(cls, []))  # noqa: B010
    return cls


class _Record(types.StructRef):
    def __init__(self, cls: Any, kinds: list[Any]) -> None:
        self.cls = cls
        self._fields = tuple(zip(parameters_of(cls).parameters, kinds))
        types.Type.__init__(self, f"{cls.__name__}({', '.join(map(str, kinds))})")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return self.cls.__name__, ()  # the name of each build is unique already


default_manager.register(_Record, models.StructRefModel)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _Record

    def generic_resolve(self, kind: _Record, name: str) -> Any:
        if name in kind.field_dict:
            return kind.field_dict[name]
        member = getattr(kind.cls, name)
        if isinstance(member, property):
            return _METHODS[member.fget].build([kind]).signature.return_type
        if not inspect.isfunction(member):
            return numba.typeof(member)

        def signature(given: Any, keywords: Any) -> Any:
            return _METHODS[member].signature((kind, *given), keywords).as_method()

        return types.BoundFunction(template_for(member, signature), kind)


def _fields_of(context: Any, builder: Any, kind: _Record, value: Any) -> Any:
    data = data_of(builder, builder.extract_value(value, 0))
    pointer = builder.bitcast(data, context.get_value_type(kind.get_data_type()).as_pointer())
    return context.make_helper(builder, kind.get_data_type(), ref=pointer)


def _emit_new(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
    kind = signature.return_type
    size = context.get_constant(
        types.uintp, context.get_abi_sizeof(context.get_value_type(kind.get_data_type()))
    )
    new = context.make_helper(builder, kind)
    new.meminfo = context.nrt.meminfo_alloc_dtor(builder, size, imp_dtor(context, builder.module, kind))
    fields = _fields_of(context, builder, kind, new._getvalue())
    for (name, field_type), value in zip(kind.field_dict.items(), values):
        setattr(fields, name, impl_ret_borrowed(context, builder, field_type, value))
    return new._getvalue()


@unbox(_Record)
def _unbox(kind: _Record, given: Any, unboxing: Any) -> NativeValue:
    return NativeValue(unboxing.context.get_constant_null(kind))


@lower_getattr_generic(_Record)
def _emit_get(context: Any, builder: Any, kind: _Record, value: Any, name: str) -> Any:
    if name in kind.field_dict:
        field = getattr(_fields_of(context, builder, kind, value), name)
        return impl_ret_borrowed(context, builder, kind.field_dict[name], field)
    member = getattr(kind.cls, name)
    if isinstance(member, property):
        unit = _METHODS[member.fget]
        return unit.emit_call(context, builder, unit.build([kind]).signature, [value])
    return context.get_constant_generic(builder, numba.typeof(member), member)


@lower_setattr_generic(_Record)
def _emit_set(context: Any, builder: Any, signature: Any, values: list[Any], name: str) -> None:
    (kind, given_type), (value, given) = signature.args, values
    fields, field_type = _fields_of(context, builder, kind, value), kind.field_dict[name]
    earlier, later = getattr(fields, name), context.cast(builder, given, given_type, field_type)
    setattr(fields, name, impl_ret_borrowed(context, builder, field_type, later))
    context.nrt.decref(builder, field_type, earlier)


@lower_builtin(operator.is_, _Record, _Record)
def _emit_is(context: Any, builder: Any, signature: Any, values: list[Any]) -> Any:
    return builder.icmp_unsigned("==", *(builder.extract_value(value, 0) for value in values))
