"""What the library and the device of a tensor can do."""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import array_api_compat
import numpy as np

from .._core.block import Block
from .._core.linalg import beside_the_rows
from .._core.request import Projected, Projection, Request
from .._runtime.forking import imported

PROBE_SIZE = 256
"""Libraries use their reduced-precision hardware only for products of some size."""
PROBE_EXCESS = 2.0**-20
"""1 plus this is a float32, but is 1 in TF32 and in bfloat16."""
FEWEST_HELD = 384
"""Rows of a matrix. A step is hundreds of calls to the GPU, so with fewer the host should be done sooner."""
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
        has_gpu = self.kernels and self.device.type == "cuda"
        try:
            with imported("torch").cuda.device(self.device) if has_gpu else nullcontext():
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
        if is_held(array):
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

    is_nvidia = device.type == "cuda" and not torch.version.hip
    if not is_nvidia or torch.cuda.get_device_capability(device) < LEAST_CAPABILITY:
        return None
    has_compiler = "CC" in os.environ or any(map(shutil.which, ("gcc", "clang")))  # for Triton's launchers
    if not has_compiler or not importlib.util.find_spec("triton"):
        return None
    return imported("fastica_jit._kernels.cuda.passes")


def is_held(array: Any) -> bool:
    return hasattr(array, "__formula__")
