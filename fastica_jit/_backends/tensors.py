"""Arrays of PyTorch, CuPy, JAX and other libraries of the array API."""

from typing import Any

import array_api_compat
import numpy as np

from .._core.types import Array

HOST_DEVICES = 1, 3
"""DLPack's codes for ordinary and for pinned memory."""


def tensor_values(tensor: Any) -> Any:
    """A NumPy view, if there can be one."""
    if array_api_compat.is_torch_array(tensor):
        tensor = tensor.detach().resolve_conj()
    return to_host(tensor) if is_on_host(tensor) and not is_short_float(tensor) else tensor


def is_on_host(tensor: Any) -> bool:
    return tensor.__dlpack_device__()[0] in HOST_DEVICES


def has_float64(tensor: Any) -> bool:
    """Apple's GPUs have none, nor has JAX unless it is asked to."""
    facts = array_api_compat.array_namespace(tensor).__array_namespace_info__()
    return "float64" in facts.dtypes(device=tensor.device)


def to_host(tensor: Any) -> Array:
    """Its values in NumPy, without a copy if they are on the host. Types that NumPy lacks become float32."""
    xp = array_api_compat.array_namespace(tensor)
    if is_short_float(tensor):
        tensor = xp.astype(tensor, xp.float32)
    if array_api_compat.is_cupy_array(tensor):
        return tensor.get()
    if array_api_compat.is_torch_array(tensor):
        return tensor.numpy(force=True)
    return np.from_dlpack(tensor, device="cpu")


def from_host(array: Array, beside: Any) -> Any:
    """A NumPy array as a tensor of the kind and on the device of another, as precise as that can be."""
    if array.dtype.kind in "fc" and not has_float64(beside):
        array = array.astype(np.complex64 if array.dtype.kind == "c" else np.float32, copy=False)
    return array_api_compat.array_namespace(beside).asarray(array, device=beside.device)


def tensor_eps(tensor: Any) -> float:
    """The relative rounding of its values."""
    xp = array_api_compat.array_namespace(tensor)
    is_inexact = xp.isdtype(tensor.dtype, ("real floating", "complex floating"))
    return float(xp.finfo(tensor.dtype).eps if is_inexact else np.finfo(np.float64).eps)


def is_short_float(tensor: Any) -> bool:
    """float16 or bfloat16."""
    return tensor_eps(tensor) > float(np.finfo(np.float32).eps)
