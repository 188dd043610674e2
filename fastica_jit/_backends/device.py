"""The back end for arrays on a device, through the array API. Only sums come back to the host."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import array_api_compat
import numpy as np

from .._linalg import one_in_each
from .._passes import Block, FirstNonFinite, Projection, Request, Samples, Sums
from .._types import Array, Data
from .runtime import Runtime
from .source import RowMap, Source
from .threads import join

BLOCK_NUMBERS = 2**24
"""Numbers per block: enough to fill a GPU, with temporaries of 128 MB at most."""
SUM_ROWS = 2**18
"""Rows per block at most, which bounds the rounding error of a float32 sum."""


def to_host(array: Any) -> Array:
    if array_api_compat.is_cupy_array(array):
        return array.get()
    if array_api_compat.is_torch_array(array):
        return array.cpu().numpy()
    return np.from_dlpack(array, device="cpu")


def _spans(n_rows: int, numbers_per_row: int) -> list[slice]:
    step = max(1, min(SUM_ROWS, BLOCK_NUMBERS // numbers_per_row))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


class OnDevice(Source):
    def __init__(self, array: Any, runtime: Runtime) -> None:
        self.xp, self.array = array_api_compat.array_namespace(array), array
        names = ("float32", "float64", "complex64", "complex128")
        dtype = next((name for name in names if array.dtype == getattr(self.xp, name)), None)
        is_floating = self.xp.isdtype(array.dtype, "real floating")
        super().__init__(array.shape, dtype or ("float32" if is_floating else "int64"), runtime)

    def _live(self, rows: Any, index: Array) -> Block:
        xp, kept = self.xp, ~self._is_omitted(index)
        if not kept.all():
            rows = xp.take(rows, xp.asarray(np.flatnonzero(kept), device=rows.device), axis=0)
        if self.is_complex:
            rows = xp.reshape(xp.stack([xp.real(rows), xp.imag(rows)], axis=2), (-1, self.width))
        exact = xp.float32 if self.dtype == np.float32 else xp.float64
        return Block(xp, xp.astype(rows, exact, copy=False), index[kept], to_host)

    def _blocks(self, height: int = 0) -> Iterator[Block]:
        for span in _spans(self.n_rows, max(self.width, height)):
            block = self._live(self.array[span, :], np.arange(span.start, span.stop))
            if len(block.index):
                yield block
            self.runtime.monitor.count(span.stop - span.start)

    def reduce(self, request: Request[Sums]) -> Sums:
        sums: Any = None
        for block in self._blocks(request.height):
            with np.errstate(over="ignore", invalid="ignore"):  # the caller finds and names the cause
                sums = join(request.merge, sums, request.evaluate(block))
        return sums

    def take(self, index: Array) -> Array:
        rows = self.xp.take(self.array, self.xp.asarray(index, device=self.array.device), axis=0)
        return to_host(self._live(rows, index).rows)

    def pack(self, projection: Projection) -> Samples:
        xp, parts = self.xp, [projection(block) for block in self._blocks()]
        reach = max(float(xp.max(xp.sum(part * part, axis=1))) for part in parts)
        return _DeviceSamples(xp, parts, reach, self.runtime)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        xp, parts = self.xp, []
        for block in self._blocks(mapping.width):
            if (bad := FirstNonFinite().evaluate(block)).index:
                raise self.non_finite_error(bad.index[0], bad.values[0])
            values, dtype = mapping.function(block), getattr(xp, mapping.dtype.name)
            if mapping.dtype.kind == "c":
                values = xp.astype(values[:, ::2], dtype) + 1j * xp.astype(values[:, 1::2], dtype)
            values, rows = xp.astype(values, dtype, copy=False), slice(block.index[0], block.index[-1] + 1)
            if out is None:
                parts.append(values)
            elif isinstance(out, type(self.array)):
                out[int(rows.start) : int(rows.stop), :] = values
            else:
                out[rows] = to_host(values)
        return xp.concat(parts) if out is None else out


@dataclass(eq=False)
class _DeviceSamples(Samples):
    xp: Any
    parts: list[Any]
    reach: float
    runtime: Runtime

    def __post_init__(self) -> None:
        self.n, self.width = sum(part.shape[0] for part in self.parts), self.parts[0].shape[1]

    def reduce(self, request: Request[Sums]) -> Sums:
        sums: Any = None
        for part in self.parts:
            for span in _spans(part.shape[0], max(self.width, request.height)):
                block = Block(self.xp, part[span, :], np.arange(span.start, span.stop), to_host)
                sums = join(request.merge, sums, request.evaluate(block))
        self.runtime.monitor.count(self.n)
        return sums

    def thin(self, stride: int) -> Samples:
        rows = self.xp.concat([part[::stride, :] for part in self.parts])
        return _DeviceSamples(self.xp, [rows], self.reach, self.runtime)

    def scatter(self, stride: int) -> Samples:
        xp, drawn = self.xp, []
        for part in self.parts:
            positions = xp.asarray(one_in_each(stride, part.shape[0]), device=part.device)
            drawn.append(xp.take(part, positions, axis=0))
        return _DeviceSamples(xp, [xp.concat(drawn)], self.reach, self.runtime)
