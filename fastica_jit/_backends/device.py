"""The back end for arrays on a device, through the array API. Only sums come back to the host."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._core.block import Block
from .._core.linalg import one_in_each
from .._core.recording import Recording, RowMap
from .._core.request import Projection, Request, Sums
from .._core.samples import Samples
from .._core.types import Array, Data
from .._runtime.runtime import Runtime
from .device_pass import Device, DeviceBlock, DevicePass
from .numbering import Numbering
from .stores import TensorStore
from .tensors import tensor_eps, to_host

BLOCK_NUMBERS = 2**24
"""Numbers per block: enough to fill a GPU, with temporaries of 128 MB at most."""
SUM_ROWS = 2**18
"""Rows per block at most, which bounds the rounding error of a float32 sum."""


class DeviceRecording(Recording):
    def __init__(self, tensor: Any, runtime: Runtime) -> None:
        self.tensor = tensor
        self.device = Device(tensor)
        super().__init__(tensor.shape, TensorStore(tensor).dtype, runtime)

    @property
    def eps(self) -> float:
        return tensor_eps(self.tensor)

    def reduce(self, request: Request[Sums]) -> Sums:
        within = DevicePass(self.device)
        return within.reduce(request, self._blocks(within, request.height), self.width)

    def take(self, index: Array) -> Array:
        rows = self.device.xp.take(self.tensor, self.device.put(index), axis=0)
        return to_host(self._live(rows, index, DevicePass(self.device)).rows)

    def pack(self, projection: Projection) -> Samples:
        xp = self.device.xp
        blocks = self._blocks(DevicePass(self.device), len(projection.matrix))
        parts = [_Part(projection(block), Numbering.of(block.index)) for block in blocks]
        largest_square = xp.max(xp.stack([xp.max(xp.sum(part.rows * part.rows, axis=1)) for part in parts]))
        return DeviceSamples(self.device, parts, float(largest_square), self.runtime)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        blocks = self._blocks(DevicePass(self.device), max(mapping.width, mapping.height))
        if out is None:
            return self.device.xp.concat([self._mapped(mapping, block) for block in blocks])
        for block in blocks:
            values = self._mapped(mapping, block)
            rows = slice(int(block.index[0]), int(block.index[-1]) + 1)
            out[rows] = values if isinstance(out, TensorStore) else to_host(values)
        return out

    def _mapped(self, mapping: RowMap, block: Block) -> Any:
        xp = block.xp
        values = mapping.function(block)
        dtype = getattr(xp, mapping.dtype.name)
        if mapping.dtype.kind == "c":
            values = xp.astype(values[:, ::2], dtype) + 1j * xp.astype(values[:, 1::2], dtype)
        values = xp.astype(values, dtype, copy=False)
        is_finite = xp.all(xp.isfinite(values), axis=1)
        if not xp.all(is_finite):
            raise self.mapping_error(block.index[to_host(is_finite).argmin()], mapping.dtype)
        return values

    def _blocks(self, within: DevicePass, height: int) -> Iterator[Block]:
        for span in _spans(self.n_rows, max(self.width, height)):
            block = self._live(self.tensor[span, :], np.arange(span.start, span.stop), within)
            if len(block.index):
                yield block
            self.runtime.progress.count(span.stop - span.start)

    def _live(self, rows: Any, index: Array, within: DevicePass) -> Block:
        xp = self.device.xp
        is_kept = ~self._is_omitted(index)
        if not is_kept.all():
            rows = xp.take(rows, self.device.put(np.flatnonzero(is_kept)), axis=0)
            index = index[is_kept]
        if self.is_complex:
            rows = xp.reshape(xp.stack([xp.real(rows), xp.imag(rows)], axis=2), (len(index), self.width))
        return DeviceBlock(rows, index, within).rounded_to(
            np.float32 if self.dtype == np.float32 else np.float64
        )


class _Part(NamedTuple):
    rows: Any
    numbering: Numbering

    def numbers(self, span: slice) -> Array:
        return self.numbering.at(np.arange(span.start, span.stop))


class DeviceSamples(Samples):
    def __init__(self, device: Device, parts: list[_Part], largest_square: float, runtime: Runtime) -> None:
        self.device, self.parts, self.runtime = device, parts, runtime
        self.n = sum(part.rows.shape[0] for part in parts)
        self.width = parts[0].rows.shape[1]
        self._largest_square = largest_square

    @property
    def largest_square(self) -> float:
        return self._largest_square

    def reduce(self, request: Request[Sums]) -> Sums:
        within = DevicePass(self.device)
        blocks = (
            DeviceBlock(part.rows[span, :], functools.partial(part.numbers, span), within)
            for part in self.parts
            for span in _spans(part.rows.shape[0], max(self.width, request.height))
        )
        sums = within.reduce(request, blocks, self.width)
        self.runtime.progress.count(self.n)
        return sums

    def thin(self, stride: int) -> Samples:
        return self._copies_at([np.arange(0, part.rows.shape[0], stride) for part in self.parts])

    def scatter(self, stride: int) -> Samples:
        return self._copies_at([one_in_each(stride, part.rows.shape[0]) for part in self.parts])

    def _copies_at(self, positions: list[Array]) -> Samples:
        """For each part, the rows at its `positions`."""
        xp = self.device.xp
        chosen = list(zip(self.parts, positions))
        rows = xp.concat([xp.take(part.rows, self.device.put(at), axis=0) for part, at in chosen])
        index = np.concatenate([part.numbering.at(at) for part, at in chosen])
        return DeviceSamples(
            self.device, [_Part(rows, Numbering.of(index))], self.largest_square, self.runtime
        )


def _spans(n_rows: int, numbers_per_row: int) -> list[slice]:
    step = max(1, min(SUM_ROWS, BLOCK_NUMBERS // numbers_per_row))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
