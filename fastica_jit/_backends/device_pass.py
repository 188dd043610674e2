"""One pass over blocks on a device. Each copy to or from there waits for it, so a pass makes few."""

from __future__ import annotations

import functools
import importlib.util
import itertools
import math
import os
import shutil
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import array_api_compat
import numpy as np

from .._core.block import Block
from .._core.linalg import beside_the_rows
from .._core.request import Projected, Projection, Request
from .._core.types import Array
from .._runtime.forking import imported
from .._runtime.threads import join
from .kinds import is_tensor
from .tensors import to_host

PROBE_SIZE = 256
"""Libraries use their reduced-precision hardware only for products of some size."""
PROBE_EXCESS = 2.0**-20
"""1 plus this is a float32, but is 1 in TF32 and in bfloat16."""
KEPT_UPLOADS = 8
"""More than any request puts beside one block."""
PENDING_NUMBERS = 2**22
"""Answers are fetched together until they hold so many."""
FEWEST_HELD = 384
"""Rows of a matrix. With fewer, the host is done before a GPU has been told what to do."""
LEAST_CAPABILITY = 8, 0
"""Ampere, the first of NVIDIA's GPUs with TF32."""


class Device:
    """The namespace and device of a tensor, and the precision in which it can be trusted to multiply."""

    def __init__(self, tensor: Any) -> None:
        self.xp = array_api_compat.array_namespace(tensor)
        self.device = tensor.device
        self.narrowest = self.xp.float32 if self._multiplies_in_float32() else self.xp.float64
        self.is_torch = array_api_compat.is_torch_array(tensor)
        self.kernels: Any = _kernels_on(self.device) if self.is_torch else None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Meanwhile it takes the large decompositions, and is the GPU on which Triton launches."""
        token = beside_the_rows.set(self.hold)
        try:
            with (
                self.xp.cuda.device(self.device)
                if self.kernels and self.device.type == "cuda"
                else nullcontext()
            ):
                yield
        finally:
            beside_the_rows.reset(token)

    def has_kernel_for(self, work: Any) -> bool:
        """For a request, or a function of a block."""
        if type(work) is Projected:
            return self.has_kernel_for(work.request)
        return bool(self.kernels and (type(work) is Projection or self.kernels.kernel_for(work)))

    def evaluate[Sums](self, request: Request[Sums], block: Block) -> Sums:
        if type(request) is Projected:
            return self.evaluate(request.request, block.holding(self.mapped(request.projection, block)))
        if self.has_kernel_for(request):
            return self.kernels.kernel_for(request)(request, block)
        return request.evaluate(block)

    def mapped(self, function: Callable[[Block], Any], block: Block) -> Any:
        if not self.has_kernel_for(function):
            return function(block)
        z = self.kernels.project(function, block)
        return z.to(self.xp.promote_types(z.dtype, self.narrowest))

    def hold(self, matrix: Any) -> Any:
        """A real matrix as a `DeviceMatrix`, if that is quicker."""
        if not self.is_torch or min(matrix.shape) < FEWEST_HELD or matrix.dtype.kind != "f":
            return matrix
        return self.wrap(self.put(matrix))

    def wrap(self, tensor: Any) -> Any:
        from .device_matrix import DeviceMatrix  # PyTorch is optional

        return DeviceMatrix(tensor, self.narrowest)

    def dtype(self, precision: type) -> Any:
        return self.narrowest if precision is np.float32 else self.xp.float64

    def put(self, array: Any, dtype: Any = None) -> Any:
        if _is_held(array):
            return array.tensor.to(dtype or array.tensor.dtype)
        return self.xp.asarray(np.array(array), dtype=dtype, device=self.device)

    def _multiplies_in_float32(self) -> bool:
        """No fit converges in TF32 or under autocast. The switches for those are often global."""
        xp = self.xp
        shape = (PROBE_SIZE, PROBE_SIZE)
        probe = xp.full(shape, 1 + PROBE_EXCESS, dtype=xp.float32, device=self.device)
        product = probe @ xp.eye(PROBE_SIZE, dtype=xp.float32, device=self.device)
        return bool(xp.all(xp.astype(product, xp.float32) == probe))


@functools.cache
def _kernels_on(device: Any) -> Any:
    """Their module, for a GPU of PyTorch's on which Triton can run."""
    import torch

    if (
        device.type != "cuda"
        or torch.version.hip
        or torch.cuda.get_device_capability(device) < LEAST_CAPABILITY
    ):
        return None
    has_compiler = "CC" in os.environ or any(map(shutil.which, ("gcc", "clang")))  # for Triton's launchers
    if not has_compiler or not importlib.util.find_spec("triton"):
        return None
    return imported("fastica_jit._kernels.cuda.passes")


def _is_held(array: Any) -> bool:
    return hasattr(array, "__formula__")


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
        if _is_held(getattr(request, "w", None)):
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
