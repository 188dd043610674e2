"""The loops and the memory of a formula, while it is being compiled."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .ir import DATA, ITEM_SIZE, MEMINFO, N_ITEMS, SHAPE, STRIDES, Buffer, Emitter, Value, data_of
from .target import CACHE_LINE, VECTOR_BYTES

_FREE = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t])


class Run(NamedTuple):
    """Consecutive indices, one for each lane."""

    first: Value

    def __add__(self, offset: Any) -> Run:
        return Run(self.first + offset)


Position = tuple[Any, ...]
"""An index for each axis: a `Run`, or a `Value` that is one for all lanes or a vector."""


class Stored(NamedTuple):
    """A contiguous array in memory."""

    dtype: Any
    buffer: Buffer
    meminfo: Any = None
    """If the formula has allocated it."""


class Loops(Emitter):
    """The innermost loop runs along the last axis, in masked vectors. So any size needs the same code."""

    def __init__(self, context: Any, builder: Any) -> None:
        super().__init__(builder)
        self.context = context
        self.allocated: list[Stored] = []
        self.mask: Any = None
        """Inside a loop of vectors."""
        self.known: dict[Any, Value] = {}
        """The entries that the body of the present loop has computed."""

    def allocate(self, dtype: Any, shape: list[Value]) -> Stored:
        n_bytes = functools.reduce(Value.__mul__, shape) * dtype.itemsize
        meminfo = self.context.nrt.meminfo_alloc_aligned(self.builder, n_bytes.ir, CACHE_LINE)
        self.allocated.append(
            self.view(dtype, data_of(self.builder, meminfo), shape)._replace(meminfo=meminfo)
        )
        return self.allocated[-1]

    def view(self, dtype: Any, data: Any, shape: list[Value]) -> Stored:
        return Stored(dtype, Buffer(self.builder, numba.from_dtype(dtype), data, shape))

    def for_numba(self, array: Stored) -> Any:
        buffer, kind = array.buffer, array_type(array.dtype, len(array.buffer.shape))
        fields: dict[tuple[int, ...], Any] = {
            (DATA,): self.builder.bitcast(buffer.data, buffer.element.as_pointer()),
            (N_ITEMS,): functools.reduce(Value.__mul__, buffer.shape).ir,
            (ITEM_SIZE,): cgutils.intp_t(array.dtype.itemsize),
            **({} if array.meminfo is None else {(MEMINFO,): array.meminfo}),
            **{(SHAPE, axis): size.ir for axis, size in enumerate(buffer.shape)},
            **{(STRIDES, axis): stride.ir for axis, stride in enumerate(buffer.strides)},
        }
        value = self.context.get_constant_null(kind)
        for place, field in fields.items():
            value = self.builder.insert_value(value, field, place)
        return value

    def release(self, array: Stored) -> None:
        free = cgutils.get_or_insert_function(self.builder.module, _FREE, "NRT_MemInfo_call_dtor")
        self.builder.call(free, [array.meminfo])

    @contextmanager
    def over(self, shape: Sequence[Value], lanes: int = 0) -> Iterator[Position]:
        """A loop for each axis. With `lanes`, the last takes so many entries at once."""
        outer_mask, self.known = self.mask, {}
        with ExitStack() as nest:
            position: list[Any] = [
                nest.enter_context(self.loop(size)) for size in shape[: len(shape) - bool(lanes)]
            ]
            if lanes:
                first, self.mask = nest.enter_context(self.masked_loop(shape[-1], lanes))
                position.append(Run(first))
            yield tuple(position)
        self.mask, self.known = outer_mask, {}

    def load(self, array: Stored, position: Position) -> Value:
        buffer = array.buffer
        *outer, last = position
        if not any(map(_varies, position)):
            entry = buffer.load(*position)
        elif isinstance(last, Run) and not any(map(_varies, outer)):
            entry = buffer.load_where(self.mask, *outer, last.first)
        else:
            entry = buffer.gather_where(self.mask, *map(self.vector, position))
        return entry.compare("!=", 0) if array.dtype == bool else entry

    def store(self, array: Stored, position: Position, entry: Value) -> None:
        *outer, last = position
        if entry.bits == 1:
            entry = self.cast(entry, np.dtype(np.int8))
        if isinstance(last, Run):
            array.buffer.store_where(self.mask, self.vector(entry), *outer, last.first)
        else:
            array.buffer.store(entry, *position)

    def vector(self, entry: Value | Run) -> Value:
        lanes = self.mask.lanes
        if isinstance(entry, Run):
            return self.lanes_from(entry.first, lanes)
        return entry if entry.lanes else entry.splat(lanes)

    def constant(self, number: Any, dtype: Any) -> Value:
        return Value(
            self.builder, self.context.get_constant(numba.from_dtype(dtype), dtype.type(number).item())
        )

    def cast(self, entry: Value, dtype: Any) -> Value:
        bits = 8 * dtype.itemsize
        if dtype.kind == "b":
            return entry if entry.bits == 1 else entry.compare("!=", 0)
        if entry.bits == 1:
            ones = self.constant(1, dtype)
            return entry.choose(ones.splat(entry.lanes) if entry.lanes else ones, 0)
        if dtype.kind == "f":
            return entry.to_float(bits)
        whole = ir.VectorType(ir.IntType(bits), entry.lanes) if entry.lanes else ir.IntType(bits)
        convert = self.builder.fptosi if entry.is_float else self.builder.sext
        return entry.wrap(convert(entry.ir, whole))


def array_type(dtype: Any, ndim: int) -> Any:
    return types.Array(numba.from_dtype(dtype), ndim, "C")


def lanes_for(dtype: Any) -> int:
    return VECTOR_BYTES // (4 if dtype == np.float32 else 8)


def _varies(index: Value | Run) -> bool:
    return isinstance(index, Run) or index.lanes > 0
