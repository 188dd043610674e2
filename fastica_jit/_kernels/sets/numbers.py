"""Real or complex vectors, so that each formula is written once for both."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ..._compiler.ir import Emitter, Index, Value, Variable

LANES = 16
"""On every processor, so that no answer depends on it. LLVM splits what is wider than a register."""


class Number:
    """A vector of reals, or those of the real and the imaginary parts."""

    def __init__(self, *parts: Value) -> None:
        self.parts = parts
        self.real = parts[0]

    def __add__(self, other: Number) -> Number:
        return Number(*(a + b for a, b in zip(self.parts, other.parts)))

    def __sub__(self, other: Number) -> Number:
        return Number(*(a - b for a, b in zip(self.parts, other.parts)))

    def scaled(self, factor: Value | float) -> Number:
        return Number(*(part * factor for part in self.parts))

    def conjugate(self) -> Number:
        return Number(self.real, *(part * -1 for part in self.parts[1:]))

    def __mul__(self, other: Number) -> Number:
        if len(self.parts) == 1:
            return other.scaled(self.real)
        (a, b), (c, d) = self.parts, other.parts
        return Number(a * c - b * d, a * d + b * c)

    def to_float(self, bits: int) -> Number:
        return Number(*(part.to_float(bits) for part in self.parts))

    @property
    def square(self) -> Value:
        """Of the modulus."""
        return sum((part * part for part in self.parts[1:]), self.real * self.real)


class Total(Number):
    """A sum that a loop adds to."""

    parts: tuple[Variable, ...]

    def __init__(self, like: Number) -> None:
        super().__init__(*(Variable(part.like(0)) for part in like.parts))

    def add(self, term: Number) -> None:
        for total, part in zip(self.parts, term.parts):
            total.add(part)

    def add_product(self, left: Number, right: Number) -> None:
        """In fused multiply-adds alone."""
        self.add(right.scaled(left.real))
        if len(self.parts) == 2:
            self.add(Number(right.parts[1] * -1, right.real).scaled(left.parts[1]))


def summed(emit: Emitter, count: Index, like: Number, term: Callable[[Value], Number]) -> Number:
    """sum(term(i) for i in range(count)) at run time, of the kind and precision of `like`."""
    total = Total(like)
    with emit.loop(count) as index:
        total.add(term(index))
    return total


class Reals(NamedTuple):
    """An array whose first axis holds the parts of its numbers. The tuple's type picks the kernel."""

    values: Any


class Complexes(NamedTuple):
    values: Any


Numbers = Reals | Complexes


class View:
    """The vectors of such an array at some leading indices and, for matrices, from some set on."""

    def __init__(self, numbers: Numbers, *leading: Index, first_set: Index = 0) -> None:
        self._buffer, self._leading, self._first_set = numbers.values, leading, first_set
        self._n_parts = 2 if isinstance(numbers, Complexes) else 1
        self.shape: list[Value] = self._buffer.shape[1 + len(leading) : -1]

    @property
    def zero(self) -> Number:
        return Number(*[self._buffer.variable(0.0, LANES)] * self._n_parts)

    def __getitem__(self, index: Any) -> Number:
        return Number(*(self._buffer.load(*place, lanes=LANES) for place in self._places(index)))

    def __setitem__(self, index: Any, number: Number) -> None:
        for place, part in zip(self._places(index), number.parts):
            self._buffer.store(part, *place)

    def _places(self, index: Any) -> list[tuple[Index, ...]]:
        own = index if isinstance(index, tuple) else (index,)
        return [(part, *self._leading, *own, self._first_set) for part in range(self._n_parts)]
