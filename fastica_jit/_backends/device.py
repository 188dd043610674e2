"""The back end for arrays on a device, through the array API. Only sums come back to the host."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._core.block import Block
from .._core.linalg import one_in_each
from .._core.moment_requests import Survey
from .._core.recording import Recording, RowMap
from .._core.request import Projection, Request
from .._core.samples import Samples
from .._core.types import Array, Data
from .._runtime.runtime import Runtime
from .device_library import Device
from .device_pass import DeviceBlock, DevicePass
from .stores import TensorStore
from .tensors import tensor_eps, to_host

BLOCK_NUMBERS, KERNEL_NUMBERS = 2**24, 2**27
"""Per block: enough to fill a GPU. A kernel is so quick that it needs more, and has few temporaries."""
SUM_ROWS = 2**18
"""Rows per block at most, which bounds the rounding error of a float32 sum. Kernels bound their own."""


class DeviceRecording(Recording):
    def __init__(self, tensor: Any, runtime: Runtime) -> None:
        self.tensor = tensor
        self.device = Device(tensor)
        super().__init__(tensor.shape, TensorStore(tensor).dtype, runtime)

    @property
    def eps(self) -> float:
        return tensor_eps(self.tensor)

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        if isinstance(request, Survey) and request.picks is not None:  # here any row is quick to reach
            sums: Any = self.reduce(replace(request, picks=None))
            return sums and sums._replace(picked=[self.take(request.picks)])
        within = DevicePass(self.device)
        blocks = self._blocks(within, request.height, self.device.has_kernel_for(request))
        return within.reduce(request, blocks, self.width)

    def take(self, index: Array) -> Array:
        index = index[~self._is_omitted(index)]
        rows = self.device.xp.take(self.tensor, self.device.put(index), axis=0)
        return to_host(self._as_floats(rows))

    def pack(self, projection: Projection) -> Samples:
        xp, device = self.device.xp, self.device
        blocks = self._blocks(DevicePass(device), len(projection.matrix), device.has_kernel_for(projection))
        parts = [_Part(device.mapped(projection, block), block.numbers) for block in blocks]
        longest = xp.max(xp.stack([xp.max(xp.linalg.vector_norm(part.rows, axis=1)) for part in parts]))
        return DeviceSamples(device, parts, float(longest) ** 2, self.runtime)

    def apply(self, mapping: RowMap, out: Data = None) -> Data:
        height, has_kernel = max(mapping.width, mapping.height), self.device.has_kernel_for(mapping.function)
        blocks = self._blocks(DevicePass(self.device), height, has_kernel)
        if out is None:
            return self.device.xp.concat([self._mapped(mapping, block) for block in blocks])
        first = 0
        for block in blocks:
            values = self._mapped(mapping, block)
            out[first : first + values.shape[0]] = values if isinstance(out, TensorStore) else to_host(values)
            first += values.shape[0]
        return out

    def _mapped(self, mapping: RowMap, block: Block) -> Any:
        xp = block.xp
        values = self.device.mapped(mapping.function, block)
        dtype = getattr(xp, mapping.dtype.name)
        if mapping.dtype.kind == "c":
            values = xp.astype(values[:, ::2], dtype) + 1j * xp.astype(values[:, 1::2], dtype)
        values = xp.astype(values, dtype, copy=False)
        is_finite = xp.all(xp.isfinite(values), axis=1)
        if not xp.all(is_finite):
            raise self.mapping_error(block.index[to_host(is_finite).argmin()], mapping.dtype)
        return values

    def _blocks(self, within: DevicePass, height: int, has_kernel: bool) -> Iterator[DeviceBlock]:
        xp = self.device.xp
        for span in _spans(self.n_rows, max(self.width, height), has_kernel):
            rows = self.tensor[span, :]
            omitted = (
                self.omitted[slice(*np.searchsorted(self.omitted, [span.start, span.stop]))] - span.start
            )
            if len(omitted):  # the host does nothing for each row, or it would take most of the time
                slots = xp.arange(rows.shape[0] - len(omitted), device=self.device.device)
                gaps = self.device.put(omitted - np.arange(len(omitted)))
                rows = xp.take(rows, slots + xp.searchsorted(gaps, slots, side="right"), axis=0)
            if rows.shape[0]:
                yield DeviceBlock(self._as_floats(rows), functools.partial(_numbers, span, omitted), within)
            self.runtime.progress.count(span.stop - span.start)

    def _as_floats(self, rows: Any) -> Any:
        xp = self.device.xp
        if self.is_complex:
            rows = xp.reshape(xp.stack([xp.real(rows), xp.imag(rows)], axis=2), (rows.shape[0], self.width))
        return xp.astype(rows, self.device.dtype(self.float_type), copy=False)


class _Part(NamedTuple):
    rows: Any
    numbers: Callable[[], Array]

    def at(self, span: slice) -> _Part:
        return _Part(self.rows[span, :], lambda: self.numbers()[span])


class DeviceSamples(Samples):
    def __init__(self, device: Device, parts: list[_Part], largest_square: float, runtime: Runtime) -> None:
        self.device, self.parts, self.runtime = device, parts, runtime
        self.n = sum(part.rows.shape[0] for part in parts)
        self.width = parts[0].rows.shape[1]
        self._largest_square = largest_square

    @property
    def largest_square(self) -> float:
        return self._largest_square

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        within, has_kernel = DevicePass(self.device), self.device.has_kernel_for(request)
        blocks = (
            DeviceBlock(*part.at(span), within)
            for part in self.parts
            for span in _spans(part.rows.shape[0], max(self.width, request.height), has_kernel)
        )
        sums = within.reduce(request, blocks, self.width)
        self.runtime.progress.count(self.n)
        return sums

    def beside(self, matrix: Array) -> Array:
        return self.device.hold(matrix)

    def thin(self, stride: int) -> Samples:
        return self._joined([part.at(slice(None, None, stride)) for part in self.parts])

    def scatter(self, stride: int) -> Samples:
        def scattered(part: _Part) -> _Part:
            at = one_in_each(stride, part.rows.shape[0])
            return _Part(
                self.device.xp.take(part.rows, self.device.put(at), axis=0), lambda: part.numbers()[at]
            )

        return self._joined(list(map(scattered, self.parts)))

    def _joined(self, parts: list[_Part]) -> Samples:
        rows, numbers = zip(*parts)
        whole = _Part(self.device.xp.concat(rows), lambda: np.concatenate([each() for each in numbers]))
        return DeviceSamples(self.device, [whole], self.largest_square, self.runtime)


def _numbers(span: slice, omitted: Array) -> Array:
    return np.delete(np.arange(span.start, span.stop), omitted)


def _spans(n_rows: int, numbers_per_row: int, has_kernel: bool) -> list[slice]:
    step = (
        KERNEL_NUMBERS // numbers_per_row if has_kernel else min(SUM_ROWS, BLOCK_NUMBERS // numbers_per_row)
    )
    step = max(1, step)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]
