"""Vector code written as Python formulas.

A function marked `@routine` runs once, while a kernel compiles. Its arithmetic on `Value`s emits
LLVM instructions, its Python loops unroll, and `with emit.loop(...)` is a loop at run time.
A vector may be wider than a register: LLVM then splits it into independent, interleaved chains,
which is how the routines hide latency on any processor.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .layout import CACHE_LINE, PAIR_PRODUCT, VECTOR_BYTES

FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}
ROUNDER = 1.5 * 2.0**23
"""Adding this to a float32 rounds it to a whole number, and leaves that in its lowest bits."""


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def operator(self: Value, other: Any) -> Value:
        left, right = (self.like(other), self) if reflected else (self, self.like(other))
        if self.is_float:
            # "contract" permits fused multiply-adds and nothing else of fast-math.
            return self.wrap(getattr(self.builder, on_floats)(left.ir, right.ir, flags=("contract",)))
        return self.wrap(getattr(self.builder, on_integers)(left.ir, right.ir))

    return operator


class Value:
    """A scalar or a vector at run time. Numbers and scalars broadcast against vectors."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self._value = builder, value
        is_vector = isinstance(value.type, ir.VectorType)
        self.lanes: int = value.type.count if is_vector else 0
        self.element = value.type.element if is_vector else value.type
        self.is_float = not isinstance(self.element, ir.IntType)
        self.bits: int = (32 if self.element == FLOATS[32] else 64) if self.is_float else self.element.width

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", reflected=True)
    __truediv__ = _arithmetic("fdiv", "sdiv")
    __rtruediv__ = _arithmetic("fdiv", "sdiv", reflected=True)

    @property
    def ir(self) -> Any:
        return self._value

    def wrap(self, value: Any) -> Value:
        return Value(self.builder, value)

    def _typed(self, element: Any) -> Any:
        return ir.VectorType(element, self.lanes) if self.lanes else element

    def like(self, other: Value | float) -> Value:
        """`other` in this value's precision and width."""
        if not isinstance(other, Value):
            number = float(other) if self.is_float else other
            constant = [number] * self.lanes if self.lanes else number
            return self.wrap(ir.Constant(self._typed(self.element), constant))
        if self.is_float:
            other = other.to_float(self.bits)
        return other.splat(self.lanes) if self.lanes and not other.lanes else other

    def splat(self, lanes: int) -> Value:
        single = ir.Constant(ir.VectorType(self.element, 1), None)
        return self.wrap(self.builder.insert_element(single, self.ir, cgutils.int32_t(0))).pick([0] * lanes)

    def pick(self, lanes: Iterable[int], other: Value | None = None) -> Value:
        """The given lanes of this vector followed by `other`."""
        lanes = list(lanes)
        order = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), lanes)
        return self.wrap(self.builder.shuffle_vector(self.ir, (other or self).ir, order))

    def lane(self, index: int) -> Value:
        return self.wrap(self.builder.extract_element(self.ir, cgutils.int32_t(index)))

    def fold(self, combine: Callable[[Value, Value], Value] = __add__) -> Value:
        """All lanes combined into one scalar."""
        if self.lanes == 1:
            return self.lane(0)
        half = self.lanes // 2
        return combine(self.pick(range(half)), self.pick(range(half, self.lanes))).fold(combine)

    def to_float(self, bits: int) -> Value:
        if not self.is_float:
            return self.wrap(self.builder.sitofp(self.ir, self._typed(FLOATS[bits])))
        convert = self.builder.fpext if bits > self.bits else self.builder.fptrunc
        return self.wrap(convert(self.ir, self._typed(FLOATS[bits])))

    def truncate(self) -> Value:
        return self.wrap(self.builder.fptosi(self.ir, self._typed(cgutils.int32_t)))

    def widen(self) -> Value:
        """An integer as an index."""
        return self.wrap(self.builder.sext(self.ir, cgutils.intp_t))

    def shift_bits(self, places: int) -> Value:
        """The float whose bit pattern is this one's, shifted left."""
        shifted = self._pattern() * (1 << places)
        return self.wrap(self.builder.bitcast(shifted.ir, self._typed(self.element)))

    def pair_with(self, other: Value) -> Value:
        """Two float32 vectors rounded to 16-bit integers, with one of each in every 32-bit lane."""
        low, high = (self + ROUNDER)._pattern(), (other + ROUNDER)._pattern() * (1 << 16)
        return self.wrap(self.builder.or_(self.builder.and_(low.ir, low.like(0xFFFF).ir), high.ir))

    def plus_product(self, left: Value, right: Value) -> Value:
        """self + left * right. Integers are taken for pairs, and both of a lane's products are added."""
        if self.is_float:
            return self + left * right
        registers = zip(*(self.like(value)._registers() for value in (self, left, right)))
        return concatenate([total._plus_pair_product(*factors) for total, *factors in registers])

    def _plus_pair_product(self, left: Value, right: Value) -> Value:
        name = f"llvm.x86.{PAIR_PRODUCT}"
        if "pmadd" not in name:
            return self._intrinsic(name, self.ir, left.ir, right.ir)
        halves = ir.VectorType(ir.IntType(16), 2 * self.lanes)
        return self + self._intrinsic(name, *(self.builder.bitcast(x.ir, halves) for x in (left, right)))

    def _registers(self) -> list[Value]:
        lanes = 8 * VECTOR_BYTES // self.bits
        return [self.pick(range(first, first + lanes)) for first in range(0, self.lanes, lanes)]

    def _pattern(self) -> Value:
        return self.wrap(self.builder.bitcast(self.ir, self._typed(ir.IntType(self.bits))))

    def _select(self, comparison: str, other: Value | float) -> Value:
        left, right = self.ir, self.like(other).ir
        compare = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_signed
        return self.wrap(self.builder.select(compare(comparison, left, right), left, right))

    def min(self, other: Value | float) -> Value:
        return self._select("<", other)

    def max(self, other: Value | float) -> Value:
        return self._select(">", other)

    def if_equal(self, other: float) -> AbstractContextManager[Any]:
        """`if self == other:` at run time, for a whole number."""
        return self.builder.if_then(self.builder.icmp_signed("==", self.ir, self.like(other).ir))

    def call(self, name: str) -> Value:
        """One of LLVM's elementwise functions."""
        suffix = f"v{self.lanes}f{self.bits}" if self.lanes else f"f{self.bits}"
        return self._intrinsic(f"llvm.{name}.{suffix}", self.ir)

    def _intrinsic(self, name: str, *arguments: Any) -> Value:
        signature = ir.FunctionType(self._typed(self.element), [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.wrap(self.builder.call(function, arguments))

    def __abs__(self) -> Value:
        return self.call("fabs")


class Variable(Value):
    """A value that a loop may change. LLVM keeps it in registers."""

    def __init__(self, initial: Value) -> None:
        super().__init__(initial.builder, initial.ir)
        self._slot = cgutils.alloca_once_value(self.builder, initial.ir)

    @property
    def ir(self) -> Any:
        return self.builder.load(self._slot)

    def set(self, value: Value) -> None:
        self.builder.store(value.ir, self._slot)

    def add(self, value: Value) -> None:
        self.set(self + value)

    def add_product(self, left: Value, right: Value) -> None:
        self.set(self.plus_product(left, right))


Index = Value | int


class Buffer:
    """A kernel's array. Vectors run along whichever axis is contiguous; nothing is bounds-checked."""

    def __init__(self, context: Any, builder: ir.IRBuilder, array_type: Any, array: Any) -> None:
        fields = context.make_array(array_type)(context, builder, array)
        self.builder = builder
        self.shape = [Value(builder, size) for size in cgutils.unpack_tuple(builder, fields.shape)]
        self.strides = [Value(builder, step) for step in cgutils.unpack_tuple(builder, fields.strides)]
        self.element = context.get_value_type(array_type.dtype)
        self.bits: int = array_type.dtype.bitwidth
        self.lanes = 8 * VECTOR_BYTES // self.bits
        self.is_float = isinstance(array_type.dtype, types.Float)
        self._bytes = builder.bitcast(fields.data, cgutils.voidptr_t)
        if array_type.layout == "C":
            self.strides[-1] = self.strides[-1].like(self.bits // 8)

    def _address(self, index: tuple[Index, ...], pointee: Any) -> Any:
        address = self._bytes
        for stride, position in zip(self.strides, index):
            address = self.builder.gep(address, [(stride * position).ir])
        return self.builder.bitcast(address, pointee.as_pointer())

    def load(self, *index: Index, lanes: int = 0) -> Value:
        loaded = ir.VectorType(self.element, lanes) if lanes else self.element
        return Value(self.builder, self.builder.load(self._address(index, loaded), align=1))

    def store(self, value: Value, *index: Index) -> None:
        stored = (value.to_float(self.bits) if self.is_float else value).ir
        self.builder.store(stored, self._address(index, stored.type), align=1)

    def add(self, value: Value, *index: Index) -> None:
        self.store(self.load(*index, lanes=value.lanes) + value, *index)

    def prefetch(self, *index: Index) -> None:
        """Start moving a cache line into the second-level cache. Any address is safe."""
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        self.builder.call(function, [self._address(index, cgutils.int8_t), *map(cgutils.int32_t, (0, 2, 1))])

    def prefetch_row(self, row: Value, first: Value, count: int) -> None:
        """The same for `count` entries of a row, or of the last one if there are fewer."""
        for offset in range(0, count, 8 * CACHE_LINE // self.bits):
            self.prefetch(row.min(self.shape[0] - 1), first + offset)

    def variable(self, initial: float, lanes: int) -> Variable:
        """A vector variable in this array's precision."""
        constant = ir.Constant(ir.VectorType(self.element, lanes), [initial] * lanes)
        return Variable(Value(self.builder, constant))


class Emitter:
    """The control flow of a routine."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    @contextmanager
    def loop(self, stop: Index, step: int = 1) -> Iterator[Value]:
        """`for index in range(0, stop, step)` at run time."""
        end = stop.ir if isinstance(stop, Value) else cgutils.intp_t(stop)
        loop = cgutils.for_range_slice(self.builder, cgutils.intp_t(0), end, cgutils.intp_t(step))
        with loop as (index, _):
            yield Value(self.builder, index)


def concatenate(vectors: list[Value]) -> Value:
    """One vector from a power of two of equally wide ones."""
    while len(vectors) > 1:
        vectors = [a.pick(range(2 * a.lanes), b) for a, b in zip(vectors[::2], vectors[1::2])]
    return vectors[0]


def routine(body: Callable[..., Value | None]) -> Callable[..., Any]:
    """Make `body(emit, *arguments)` callable from kernels as `body(*arguments)`.

    Arrays arrive as `Buffer`, numbers as `Value`, and named tuples as themselves, holding those.
    A body that is annotated to return a `Value` gives a float64.
    """

    def receive(context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return Buffer(context, builder, kind, value)
        if isinstance(kind, types.BaseNamedTuple):
            members = zip(kind, cgutils.unpack_tuple(builder, value, len(kind)))
            return kind.instance_class(*(receive(context, builder, *member) for member in members))
        return Value(builder, value)

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: list[Any]) -> Any:
        arguments = [receive(context, builder, *pair) for pair in zip(signature.args, values)]
        answer = body(Emitter(builder), *arguments)
        return answer and answer.ir

    @functools.wraps(body)
    def declare(typing_context: Any, *kinds: Any) -> tuple[Any, Callable[..., Any]]:
        answer = types.float64 if body.__annotations__["return"] is Value else types.void
        return answer(*kinds), generate

    return intrinsic(declare)


@routine
def keep_compact(emit: Emitter) -> None:
    """For a function whose loops are all short: unrolling or inlining it would only take time to compile."""
    for attribute in "optsize", "noinline":
        emit.builder.function.attributes.add(attribute)
