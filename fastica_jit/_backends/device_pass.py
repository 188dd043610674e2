"""One pass over blocks on a device. Each copy to or from there waits for it, so a pass makes few."""

from __future__ import annotations

import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._core.block import Block
from .._core.request import Request
from .._core.types import Array
from .._runtime.threads import join
from .device_library import Device, is_held
from .kinds import is_tensor
from .tensors import to_host

KEPT_UPLOADS = 8
"""More than any request puts beside one block."""
PENDING_NUMBERS = 2**22
"""Answers are fetched together until they hold so many."""


class DevicePass:
    """It uploads each small array once, however many blocks it is put beside."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._uploads: deque[tuple[Array, Any]] = deque(maxlen=KEPT_UPLOADS)

    def put(self, array: Array, dtype: Any) -> Any:
        for original, uploaded in self._uploads:
            if original is array and uploaded.dtype == dtype:
                return uploaded
        uploaded = self.device.put(array, dtype)
        self._uploads.append((array, uploaded))
        return uploaded

    def reduce[Sums](self, request: Request[Sums], blocks: Iterable[Block], width: int) -> Sums:
        at_once = max(1, PENDING_NUMBERS // request.answer_size(width))
        answers = (self.device.evaluate(request, block) for block in blocks)
        if is_held(getattr(request, "w", None)):
            return self._held(functools.reduce(request.merge, answers))
        sums: Any = None
        with np.errstate(over="ignore", invalid="ignore"):  # the caller finds and names the cause
            while batch := list(itertools.islice(answers, at_once)):
                for answer in self._fetched(batch):
                    sums = join(request.merge, sums, answer)
        return sums

    def _held(self, sums: Any) -> Any:
        """The answer to a matrix on the device stays there."""
        if isinstance(sums, tuple):
            return type(sums)(*map(self._held, sums))
        return self.device.wrap(sums) if is_tensor(sums) else sums

    def _fetched(self, answers: list[Any]) -> list[Any]:
        """The answers with all their tensors in NumPy, by a single copy."""
        xp = self.device.xp
        fields = [
            field for answer in answers for field in (answer if isinstance(answer, tuple) else [answer])
        ]
        tensors = list(filter(is_tensor, fields))
        if not tensors:
            return answers
        flat = to_host(xp.concat([xp.reshape(tensor, (-1,)) for tensor in tensors]))
        pieces = iter(np.split(flat, np.cumsum([math.prod(tensor.shape) for tensor in tensors])))

        def fetch(field: Any) -> Any:
            return next(pieces).reshape(field.shape).copy() if is_tensor(field) else field

        return [type(each)(*map(fetch, each)) if isinstance(each, tuple) else fetch(each) for each in answers]


class DeviceBlock(Block):
    def __init__(self, rows: Any, numbers: Callable[[], Array], within: DevicePass) -> None:
        super().__init__(rows, numbers)
        self.numbers, self._pass = numbers, within

    @property
    def xp(self) -> Any:
        return self._pass.device.xp

    def holding(self, rows: Any) -> Block:
        return DeviceBlock(rows, self.numbers, self._pass)

    def rounded_to(self, precision: type) -> Block:
        return self.holding(self.xp.astype(self.rows, self._pass.device.dtype(precision), copy=False))

    def put(self, array: Array, precision: type | None = None) -> Any:
        return self._pass.put(array, self._pass.device.dtype(precision) if precision else self.rows.dtype)

    def answer(self, sums: Any) -> Any:
        return self.xp.astype(sums, self.xp.float64)

    def to_host(self, array: Any) -> Array:
        return to_host(array)

    def select(self, mask: Array) -> Array:
        return to_host(self.xp.take(self.rows, self._pass.device.put(np.flatnonzero(mask)), axis=0))
