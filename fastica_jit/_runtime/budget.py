"""The memory that a job may allocate."""

import numbers
import re
from functools import cached_property

from .machine import free_memory

Memory = int | float | str | None
"""The `memory` option."""

SMALL = 32 * 2**20
"""Bytes that are taken for granted, since asking the system costs as much as a small fit."""
SHARE_OF_FREE = 0.8
UNLIMITED = 2**62
KEEPING, READING, TASKS = 0.5, 0.25, 0.25
"""The shares of what is available that are for samples, for reading a store, and for scratch."""


class Budget:
    """What a method needs for its own matrices is reserved first. What is then `available` is shared out."""

    def __init__(self, memory: Memory = None) -> None:
        self.limit = _parse_size(memory)
        self._reserved = 0
        self._reservations: dict[str, int] = {}

    @cached_property
    def total(self) -> int:
        return self.limit or int(SHARE_OF_FREE * free_memory())

    @property
    def available(self) -> int:
        return self.total - self._reserved

    @property
    def planned(self) -> int:
        """That, but only if the user set a limit. The bits of an answer must not depend on the load."""
        return self.available if self.limit else UNLIMITED

    @property
    def left(self) -> int | None:
        """The `memory` option for a job within this one."""
        return max(1, self.available) if self.limit else None

    def fits(self, n_bytes: float, share: float = 1.0) -> bool:
        """Whether there is room for so many bytes in that share of it."""
        is_small = self.limit is None and n_bytes + self._reserved <= SMALL
        return is_small or n_bytes <= share * self.available

    def require(self, n_bytes: float, purpose: str) -> None:
        """Refuse a piece of work that needs more than there is room for."""
        if not self.fits(n_bytes):
            needed = _describe_size(n_bytes + self._reserved)
            source = "memory= allows" if self.limit else "this process has"
            raise MemoryError(f"{purpose} needs about {needed}, but {source} {_describe_size(self.total)}.")

    def reserve(self, n_bytes: int, purpose: str, holder: str = "method") -> None:
        """`require` memory that stays in use. Each holder keeps the most that it has asked for."""
        growth = n_bytes - self._reservations.get(holder, 0)
        if growth > 0:
            self.require(growth, purpose)
            self._reservations[holder] = n_bytes
            self._reserved += growth


def _parse_size(memory: Memory) -> int | None:
    """Bytes from a number, or from text such as "256 MB" or "2GiB"."""
    if memory is None:
        return None
    if isinstance(memory, numbers.Real) and not isinstance(memory, bool) and memory >= 1:
        return int(min(memory, UNLIMITED))
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT])(I?)B?\s*", str(memory).upper())
    if not match:
        raise ValueError(f'memory={memory!r} is not a size. Pass a number of bytes, or text like "256 MB".')
    number, prefix, is_binary = match.groups()
    base = 1024 if is_binary else 1000
    return int(float(number) * base ** ("KMGT".index(prefix) + 1))


def _describe_size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"
