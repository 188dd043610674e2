"""Stand-ins for arrays, on which a formula runs once to show what it computes.

An expression is kept as the rule for its entries, so that a chain of them becomes one loop. Sums and
products are stored, each by a step of the program. Only axes made by None or `keepdims` broadcast.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from . import elementary, products
from .ir import Value, Variable
from .linking import unit_of
from .loops import Loops, Position, Run, Stored, array_type, lanes_for

Rule = Callable[[Loops, Position], Value]
Size = Any
"""A traced whole number, or None for an axis that broadcasts."""

BOOL, INT, FLOAT = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)

program: list[Callable[[Loops], None]] = []
"""The steps of the formula that is being traced. Numba's lock allows only one at a time."""


class Traced(NDArrayOperatorsMixin):
    def __init__(self, dtype: Any, sizes: Sequence[Size], rule: Rule) -> None:
        self.dtype, self.sizes, self.rule = np.dtype(dtype), tuple(sizes), rule
        self.ndim = len(self.sizes)
        self.memory: Callable[[], Stored] | None = None
        """Where it is, once its step has been emitted."""
        self.is_fresh = False
        """Whether that memory is its own."""

    def at(self, loops: Loops, position: Position) -> Value:
        """The entry at a position in an array to which this one is broadcast."""
        own = position[len(position) - self.ndim :]
        own = tuple(loops.constant(0, INT) if size is None else index for size, index in zip(self.sizes, own))
        key = self.rule, *(index for size, index in zip(self.sizes, own) if size is not None)
        if key not in loops.known:
            loops.known[key] = self.rule(loops, own)
        return loops.known[key]

    def extents(self, loops: Loops) -> list[Value]:
        return [size.at(loops, ()) for size in self.shape]

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Traced:
        if ufunc in FUNCTIONS:
            return FUNCTIONS[ufunc](*operands)
        kinds = [_kind_of(operand) for operand in operands]
        if not any(isinstance(kind, np.dtype) and kind != BOOL for kind in kinds):
            kinds = list(map(np.dtype, kinds))
        *wanted, dtype = ufunc.resolve_dtypes((*kinds, None))
        return entrywise(dtype, ENTRYWISE[ufunc], *map(astype, operands, wanted))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Traced:
        return FUNCTIONS[function](*arguments, **options)

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch. Use np.where, or leave the choice to its caller.")

    def __getitem__(self, key: Any) -> Traced:
        """None, slices without a step, numbers, and one array of numbers or of booleans."""
        sizes, source = self._view(key)
        return Traced(self.dtype, sizes, lambda loops, position: self.at(loops, source(loops, position)))

    def __setitem__(self, key: Any, given: Any) -> None:
        """In place. An earlier expression that is not yet stored will see the change."""
        assert self.memory, "Only a copy, or an argument, can be assigned to."
        (sizes, source), values, memory = self._view(key), astype(given, self.dtype), self.memory
        parts = key if isinstance(key, tuple) else (key,)
        is_along_rows = len(parts) < self.ndim or isinstance(parts[-1], slice)

        def step(loops: Loops) -> None:
            extents = [size.at(loops, ()) for size in sizes]
            with loops.over(extents, lanes_for(self.dtype) * is_along_rows) as position:
                loops.store(memory(), source(loops, position), values.at(loops, position))

        program.append(step)

    def _view(self, key: Any) -> tuple[list[Size], Callable[[Loops, Position], Position]]:
        """The sizes of self[key], and where each of its entries is in this array."""
        sizes: list[Size] = []
        indices: list[Callable[[Loops, Position], Any]] = []
        for part in key if isinstance(key, tuple) else (key,):
            if part is None:
                sizes.append(None)
            else:
                new_sizes, index = _indexing(part, self.sizes[len(indices)], len(sizes))
                sizes += new_sizes
                indices.append(index)

        def source(loops: Loops, position: Position) -> Position:
            return *(index(loops, position) for index in indices), *position[len(sizes) :]

        return [*sizes, *self.sizes[len(indices) :]], source

    @property
    def shape(self) -> tuple[Traced, ...]:
        return tuple(astype(1, INT) if size is None else size for size in self.sizes)

    @property
    def size(self) -> Traced:
        return functools.reduce(operator.mul, self.shape)

    @property
    def T(self) -> Traced:
        if self.ndim == 2 and self.dtype.kind == "f":  # gathering its entries would take ten times as long
            return by_kernel(products.transpose, self.sizes[::-1], self)
        return Traced(self.dtype, self.sizes[::-1], lambda loops, position: self.at(loops, position[::-1]))

    @property
    def real(self) -> Traced:
        return self

    def conj(self) -> Traced:
        return self

    def diagonal(self) -> Traced:
        return Traced(self.dtype, self.sizes[:1], lambda loops, position: self.at(loops, position * 2))

    def astype(self, dtype: Any) -> Traced:
        return astype(self, np.dtype(dtype))

    def copy(self) -> Traced:
        def fill(loops: Loops, out: Stored) -> None:
            with loops.over(self.extents(loops), lanes_for(self.dtype)) as position:
                loops.store(out, position, self.at(loops, position))

        return computed(self.dtype, self.sizes, fill)

    def stored(self) -> Callable[[], Stored]:
        return self.memory or self.copy().stored()

    def reshape(self, *shape: Any) -> Traced:
        whole, sizes = self.stored(), [astype(size, INT) for size in shape]
        return in_memory(
            self.dtype, sizes, lambda loops, extents: loops.view(self.dtype, whole().buffer.data, extents)
        )

    def sum(self, axis: int | None = None, keepdims: bool = False) -> Traced:
        return reduced(self.astype(INT) if self.dtype == BOOL else self, np.add, 0, axis, keepdims)

    def max(self, axis: int | None = None, keepdims: bool = False) -> Traced:
        return reduced(self, np.maximum, -math.inf if self.dtype.kind == "f" else -(2**62), axis, keepdims)

    def min(self, axis: int | None = None, keepdims: bool = False) -> Traced:
        return -(-self).max(axis, keepdims)

    def mean(self, axis: int | None = None, keepdims: bool = False) -> Traced:
        return self.sum(axis, keepdims) / (self.size if axis is None else self.shape[axis])

    def any(self, axis: int | None = None) -> Traced:
        return (self != 0).sum(axis) > 0

    def all(self, axis: int | None = None) -> Traced:
        return ~(self == 0).any(axis)

    def argmax(self, axis: int = -1) -> Traced:
        values = self.astype(INT) if self.dtype == BOOL else self
        places = arange(self.shape[axis])[(slice(None), *[None] * (self.ndim - 1 - axis % self.ndim))]
        return where(values == values.max(axis, keepdims=True), places, self.shape[axis] - 1).min(axis)

    def argmin(self, axis: int = -1) -> Traced:
        return (-self).argmax(axis)

    def cumsum(self, axis: int = -1) -> Traced:
        """Along the last axis."""
        values = self.astype(INT) if self.dtype == BOOL else self

        def fill(loops: Loops, out: Stored) -> None:
            *outer, last = self.extents(loops)
            with loops.over(outer) as row:
                total = Variable(loops.constant(0, values.dtype))
                with loops.over([last]) as place:
                    total.add(values.at(loops, row + place))
                    loops.store(out, row + place, total)

        return computed(values.dtype, self.sizes, fill)


def in_memory(dtype: Any, sizes: Sequence[Size], find: Callable[[Loops, list[Value]], Stored]) -> Traced:
    """An array that a step of the program will `find`, given its shape."""
    found: list[Stored] = []
    array = Traced(dtype, sizes, lambda loops, position: loops.load(found[-1], position))
    array.memory = lambda: found[-1]
    program.append(lambda loops: found.append(find(loops, array.extents(loops))))
    return array


def computed(dtype: Any, sizes: Sequence[Size], fill: Callable[[Loops, Stored], None]) -> Traced:
    array = in_memory(dtype, sizes, lambda loops, extents: loops.allocate(dtype, extents))
    program.append(lambda loops: fill(loops, array.stored()()))
    array.is_fresh = True
    return array


def scalar(dtype: Any, compute: Callable[[Loops], Value]) -> Traced:
    found: list[Value] = []
    program.append(lambda loops: found.append(compute(loops)))
    return Traced(dtype, (), lambda loops, position: found[-1])


def entrywise(dtype: Any, operation: Callable[..., Value], *operands: Traced) -> Traced:
    ndim = max(operand.ndim for operand in operands)
    by_axis = zip(*((None,) * (ndim - operand.ndim) + operand.sizes for operand in operands))
    sizes = [next((size for size in axis if size is not None), None) for axis in by_axis]

    def rule(loops: Loops, position: Position) -> Value:
        entries = [operand.at(loops, position) for operand in operands]
        return operation(*(map(loops.vector, entries) if any(entry.lanes for entry in entries) else entries))

    return Traced(dtype, sizes, rule)


def astype(operand: Any, dtype: Any) -> Traced:
    if not isinstance(operand, Traced):
        return Traced(dtype, (), lambda loops, position: loops.constant(operand, dtype))
    if operand.dtype == dtype:
        return operand
    return Traced(
        dtype, operand.sizes, lambda loops, position: loops.cast(operand.at(loops, position), dtype)
    )


def reduced(array: Traced, ufunc: Any, identity: float, axis: int | None, keepdims: bool) -> Traced:
    combine, lanes = ENTRYWISE[ufunc], lanes_for(array.dtype)

    def along(loops: Loops, before: Position, n_axes: int, after: Position = ()) -> Value:
        """Over so many axes, with the indices of the others given."""
        total = Variable(loops.constant(identity, array.dtype).splat(lanes))
        with loops.over(array.extents(loops)[len(before) :][:n_axes], 0 if after else lanes) as inner:
            entry = loops.vector(array.at(loops, before + inner + after))
            total.set(loops.mask.choose(combine(total, entry), total))
        return total if after else total.fold(combine)

    if axis is None or array.ndim == 1:
        return scalar(array.dtype, lambda loops: along(loops, (), array.ndim))
    axis %= array.ndim

    def fill(loops: Loops, out: Stored) -> None:
        with loops.over(out.buffer.shape, lanes * (axis < array.ndim - 1)) as position:
            loops.store(out, position, along(loops, position[:axis], 1, position[axis:]))

    answer = computed(array.dtype, array.sizes[:axis] + array.sizes[axis + 1 :], fill)
    return answer[(*[slice(None)] * axis, None)] if keepdims else answer


def matmul(left: Traced, right: Traced) -> Traced:
    if right.ndim == 1:
        return (left * right).sum(-1)
    if left.ndim == 1:
        return (left[:, None] * right).sum(0)
    dtype = np.result_type(left.dtype, right.dtype)
    return by_kernel(
        products.multiply, (left.sizes[0], right.sizes[1]), left.astype(dtype), right.astype(dtype)
    )


def by_kernel(kernel: Callable[..., None], sizes: Sequence[Size], *matrices: Traced) -> Traced:
    """The matrix that kernel(*matrices, out) fills."""
    dtype, operands = matrices[0].dtype, [matrix.stored() for matrix in matrices]

    def fill(loops: Loops, out: Stored) -> None:
        unit, arrays = unit_of(kernel), [*(operand() for operand in operands), out]
        signature = unit.build([array_type(dtype, 2)] * len(arrays)).signature
        unit.emit_call(loops.context, loops.builder, signature, list(map(loops.for_numba, arrays)))

    return computed(dtype, sizes, fill)


def where(condition: Traced, chosen: Any, otherwise: Any) -> Traced:
    kinds = map(_kind_of, (chosen, otherwise))
    dtype = np.result_type(*(kind if isinstance(kind, np.dtype) else kind() for kind in kinds))
    return entrywise(dtype, Value.choose, condition, astype(chosen, dtype), astype(otherwise, dtype))


def arange(stop: Any) -> Traced:
    def rule(loops: Loops, position: Position) -> Value:
        return loops.vector(position[0]) if isinstance(position[0], Run) else position[0]

    return Traced(INT, [astype(stop, INT)], rule)


def full(shape: Any, number: Any, dtype: Any = None, **defaults: Any) -> Traced:
    entry = astype(number, np.dtype(dtype or _kind_of(number)))
    sizes = [astype(size, INT) for size in (shape if isinstance(shape, tuple) else [shape])]
    return Traced(entry.dtype, sizes, lambda loops, position: entry.at(loops, ()))


def empty(shape: Sequence[Any], dtype: Any) -> Traced:
    """It starts a cache line."""
    return computed(np.dtype(dtype), [astype(size, INT) for size in shape], lambda loops, out: None)


def concatenate(parts: Sequence[Traced]) -> Traced:
    length = sum(part.shape[0] for part in parts)
    joined, start = empty((length, *parts[0].shape[1:]), parts[0].dtype), 0
    for part in parts:
        joined[start : start + part.shape[0]] = part
        start = start + part.shape[0]
    return joined


def flatnonzero(mask: Traced) -> Traced:
    count = mask.sum()
    places = empty([count + 1], INT)
    places[where(mask, mask.cumsum() - 1, count)] = arange(mask.shape[0])
    return places[:count].copy()


def bincount(numbers: Traced, minlength: int) -> Traced:
    """They must all be below `minlength`."""
    counts, places = full(minlength, 0).copy(), numbers.copy()
    counts[places] = counts[places] + 1  # one after the other, unlike NumPy
    return counts


def argsort(values: Traced, stable: bool) -> Traced:
    """By counting, for short vectors."""
    places = arange(values.shape[0])
    is_before = (values < values[:, None]) | ((values == values[:, None]) & (places < places[:, None]))
    order = places.copy()
    order[is_before.sum(1)] = places
    return order


def _indexing(part: Any, size: Size, axis: int) -> tuple[Sequence[Size], Callable[[Loops, Position], Any]]:
    """The axes that one part of a key makes, from that `axis` on, and the index that it takes from theirs."""

    def counted(index: Any) -> Traced:
        return size + index if isinstance(index, int) and index < 0 else astype(index, INT)

    if isinstance(part, slice):
        if part.start is None:
            return [size if part.stop is None else counted(part.stop)], lambda loops, position: position[axis]
        start, stop = counted(part.start), size if part.stop is None else counted(part.stop)
        return [stop - start], lambda loops, position: position[axis] + start.at(loops, ())
    index = flatnonzero(part) if getattr(part, "dtype", None) == BOOL else counted(part)
    return index.sizes, lambda loops, position: index.at(loops, position[axis : axis + index.ndim])


def _kind_of(operand: Any) -> Any:
    """Scalars take the precision of the arrays that they meet."""
    if getattr(operand, "ndim", 0):
        return operand.dtype
    return {"b": BOOL, "i": int, "f": float}[np.dtype(getattr(operand, "dtype", type(operand))).kind]


def _instruction(name: str) -> Callable[..., Value]:
    return lambda first, *others: first.wrap(getattr(first.builder, name)(first.ir, *(x.ir for x in others)))


def _comparison(symbol: str) -> Callable[[Value, Value], Value]:
    return lambda left, right: left.compare(symbol, right)


def _maximum(left: Value, right: Value) -> Value:
    return left.compare("!=", left).choose(left, left.max(right))  # NaN wins


ENTRYWISE: dict[Any, Callable[..., Value]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.truediv,  # of whole numbers that are not negative
    np.remainder: _instruction("srem"),
    np.negative: lambda x: x * -1,
    np.absolute: abs,
    np.maximum: _maximum,
    np.minimum: lambda left, right: _maximum(left * -1, right * -1) * -1,
    np.sqrt: lambda x: x.call("sqrt"),
    np.floor: lambda x: x.call("floor"),
    np.exp: elementary.exp,
    np.log: elementary.log,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: _instruction("xor"),
    np.right_shift: _instruction("ashr"),
    np.invert: _instruction("not_"),
    np.less: _comparison("<"),
    np.less_equal: _comparison("<="),
    np.greater: _comparison(">"),
    np.greater_equal: _comparison(">="),
    np.equal: _comparison("=="),
    np.not_equal: _comparison("!="),
}

FUNCTIONS: dict[Any, Callable[..., Traced]] = {
    np.matmul: matmul,
    np.vecdot: lambda left, right: (left * right).sum(-1),
    np.power: lambda base, exponent: functools.reduce(operator.mul, [base] * exponent),
    np.sign: lambda x: where(x > 0, 1.0, where(x < 0, -1.0, 0.0)),
    np.clip: lambda x, least, most: np.minimum(np.maximum(x, least), most),
    np.where: where,
    np.arange: arange,
    np.full: full,
    np.eye: lambda size, **defaults: (arange(size) == arange(size)[:, None]).astype(FLOAT),
    np.zeros_like: lambda x, dtype=None: full(x.shape, 0, dtype or x.dtype),
    np.ones_like: lambda x, dtype=None: full(x.shape, 1, dtype or x.dtype),
    np.empty_like: lambda x, dtype=None, shape=None: empty(shape or x.shape, dtype or x.dtype),
    np.concatenate: concatenate,
    np.flatnonzero: flatnonzero,
    np.bincount: bincount,
    np.argsort: argsort,
}
