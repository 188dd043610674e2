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

from .target import CACHE_LINE, PAIR_PRODUCT, VECTOR_BYTES

FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}
MEMINFO, PARENT, N_ITEMS, ITEM_SIZE, DATA, SHAPE, STRIDES = range(7)
"""The fields of an array in Numba."""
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
    __and__ = _arithmetic("", "and_")
    __or__ = _arithmetic("", "or_")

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
        return self.folded_to(1, combine).lane(0)

    def folded_to(self, lanes: int, combine: Callable[[Value, Value], Value]) -> Value:
        if self.lanes == lanes:
            return self
        half = self.lanes // 2
        return combine(self.pick(range(half)), self.pick(range(half, self.lanes))).folded_to(lanes, combine)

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
        shifted = self.pattern() * (1 << places)
        return self.wrap(self.builder.bitcast(shifted.ir, self._typed(self.element)))

    def top_bits(self, count: int) -> Value:
        return self.wrap(self.builder.lshr(self.ir, self.like(self.bits - count).ir))

    def exponent(self) -> Value:
        """floor(log2(x)), as a float, for a normal x > 0."""
        mantissa, bias = (52, 1023) if self.bits == 64 else (23, 127)
        biased = self.pattern().top_bits(self.bits - mantissa).ir
        narrow = self.builder.trunc(biased, self._typed(cgutils.int32_t))  # few processors convert 64 bits
        return self.wrap(narrow).to_float(self.bits) - bias

    def pair_with(self, other: Value) -> Value:
        """Two float32 vectors rounded to 16-bit integers, with one of each in every 32-bit lane."""
        return (self + ROUNDER).pattern().halves_with((other + ROUNDER).pattern())[0]

    def halves_with(self, other: Value) -> tuple[Value, Value]:
        """The low 16 bits of two int32 vectors, side by side in every lane; and the high ones."""
        lows = (self & 0xFFFF) | (other * (1 << 16))
        return lows, self.top_bits(16) | (other & -(1 << 16))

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

    def pattern(self) -> Value:
        return self.wrap(self.builder.bitcast(self.ir, self._typed(ir.IntType(self.bits))))

    def min(self, other: Value | float) -> Value:
        return self.compare("<", other).choose(self, other)

    def max(self, other: Value | float) -> Value:
        return self.compare(">", other).choose(self, other)

    def compare(self, comparison: str, other: Value | float) -> Value:
        """A mask. As in NumPy, NaN is unequal to everything."""
        on_floats = self.builder.fcmp_unordered if comparison == "!=" else self.builder.fcmp_ordered
        compare = on_floats if self.is_float else self.builder.icmp_signed
        return self.wrap(compare(comparison, self.ir, self.like(other).ir))

    def as_bits(self) -> Value:
        """This mask as a whole number."""
        return self.wrap(self.builder.bitcast(self.ir, ir.IntType(self.lanes)))

    def choose(self, chosen: Value, otherwise: Value | float) -> Value:
        """By this mask."""
        return self.wrap(self.builder.select(self.ir, chosen.ir, chosen.like(otherwise).ir))

    def if_equal(self, other: float) -> AbstractContextManager[Any]:
        """`if self == other:` at run time, for a whole number."""
        return self.builder.if_then(self.compare("==", other).ir)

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

    def __init__(
        self, builder: ir.IRBuilder, dtype: Any, data: Any, shape: list[Value], strides: Any = None
    ) -> None:
        """Without `strides` it is contiguous."""
        self.builder, self.shape, self.data = builder, shape, builder.bitcast(data, cgutils.voidptr_t)
        self.is_float = isinstance(dtype, types.Float)
        self.bits: int = getattr(dtype, "bitwidth", 8)
        self.element = FLOATS[self.bits] if self.is_float else ir.IntType(self.bits)
        self.lanes = 8 * VECTOR_BYTES // self.bits
        self.strides: list[Value] = strides or [Value(builder, cgutils.intp_t(self.bits // 8))]
        while len(self.strides) < len(shape):
            self.strides.insert(0, self.strides[0] * shape[-len(self.strides)])

    @classmethod
    def of(cls, builder: ir.IRBuilder, kind: Any, array: Any) -> Buffer:
        """From an array as Numba holds it."""

        def axes(field: int) -> list[Value]:
            return [Value(builder, builder.extract_value(array, [field, axis])) for axis in range(kind.ndim)]

        strides = None if kind.layout == "C" else axes(STRIDES)
        return cls(builder, kind.dtype, builder.extract_value(array, DATA), axes(SHAPE), strides)

    def _address(self, index: tuple[Index, ...], pointee: Any) -> Any:
        address = self.data
        for stride, position in zip(self.strides, index):
            address = self.builder.gep(address, [(stride * position).ir])
        return self.builder.bitcast(address, pointee.as_pointer())

    def load(self, *index: Index, lanes: int = 0) -> Value:
        loaded = ir.VectorType(self.element, lanes) if lanes else self.element
        return Value(self.builder, self.builder.load(self._address(index, loaded), align=1))

    def store(self, value: Value, *index: Index) -> None:
        stored = (value.to_float(self.bits) if self.is_float else value).ir
        self.builder.store(stored, self._address(index, stored.type), align=1)

    def load_where(self, mask: Value, *index: Index) -> Value:
        """A vector with zeros in the lanes that the mask leaves out, whose addresses need not exist."""
        zeros = ir.Constant(ir.VectorType(self.element, mask.lanes), None)
        return mask.wrap(self._masked("load", zeros.type, self._address(index, zeros.type), mask.ir, zeros))

    def gather_where(self, mask: Value, *index: Value) -> Value:
        """The same, with an index for each lane."""
        start = Value(self.builder, self.builder.ptrtoint(self.data, cgutils.intp_t))
        addresses = functools.reduce(Value.__add__, map(Value.__mul__, index, self.strides)) + start
        pointers = ir.VectorType(self.element.as_pointer(), mask.lanes)
        zeros = ir.Constant(ir.VectorType(self.element, mask.lanes), None)
        return mask.wrap(
            self._masked("gather", zeros.type, self.builder.inttoptr(addresses.ir, pointers), mask.ir, zeros)
        )

    def store_where(self, mask: Value, value: Value, *index: Index) -> None:
        self._masked("store", value.ir.type, value.ir, self._address(index, value.ir.type), mask.ir)

    def _masked(self, access: str, vector: Any, *arguments: Any) -> Any:
        alignment_at = 2 if access == "store" else 1
        arguments = *arguments[:alignment_at], cgutils.int32_t(1), *arguments[alignment_at:]
        signature = ir.FunctionType(
            ir.VoidType() if access == "store" else vector, [a.type for a in arguments]
        )
        pointers = f"v{vector.count}p0" if access == "gather" else "p0"
        name = f"llvm.masked.{access}.v{vector.count}{self.element.intrinsic_name}.{pointers}"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, signature, name), arguments
        )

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

    @contextmanager
    def masked_loop(self, stop: Value, lanes: int) -> Iterator[tuple[Value, Value]]:
        """The same in steps of a vector, with a mask of the lanes that lie before `stop`."""
        with self.loop(stop, lanes) as first:
            yield first, self.lanes_from(first, lanes).compare("<", stop)

    def lanes_from(self, first: Value, count: int) -> Value:
        """A vector of consecutive numbers."""
        return first.wrap(ir.Constant(ir.VectorType(cgutils.intp_t, count), list(range(count)))) + first


def data_of(builder: ir.IRBuilder, meminfo: Any) -> Any:
    """The address of the memory that a MemInfo counts references to, which is its fourth word."""
    words = builder.bitcast(meminfo, cgutils.voidptr_t.as_pointer())
    return builder.load(builder.gep(words, [cgutils.intp_t(3)]))


def block_of(height: Value, first: Value, count: int) -> list[Value]:
    """So many rows from `first` on. Those that overhang repeat the last, so that any height is safe."""
    return [(first + offset).min(height - 1) for offset in range(count)]


def concatenate(vectors: list[Value]) -> Value:
    """One vector from a power of two of equally wide ones."""
    while len(vectors) > 1:
        vectors = [a.pick(range(2 * a.lanes), b) for a, b in zip(vectors[::2], vectors[1::2])]
    return vectors[0]


def transposed(square: list[Value]) -> list[Value]:
    """Each round of separating even from odd lanes moves one bit of the column index to the row index."""
    size = len(square)
    for _ in range(size.bit_length() - 1):
        pairs = list(zip(square[::2], square[1::2]))
        square = [a.pick(range(parity, 2 * size, 2), b) for parity in (0, 1) for a, b in pairs]
    return square


def routine(body: Callable[..., Value | None]) -> Callable[..., Any]:
    """Make `body(emit, *arguments)` callable from kernels as `body(*arguments)`.

    Arrays arrive as `Buffer`, numbers as `Value`, and named tuples as themselves, holding those.
    A body that is annotated to return a `Value` gives a float64.
    """

    def receive(context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            return Buffer.of(builder, kind, value)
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
