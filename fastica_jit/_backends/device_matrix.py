"""The solver's own matrices on a GPU, for so many components that the host would take most of the time.

Formulas are NumPy, and NumPy hands its functions over to this class. So the solver is the same source.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._core.types import Array


class DeviceMatrix(NDArrayOperatorsMixin):
    """A PyTorch tensor. Scalars go back to the host at once, and vectors when they leave a formula."""

    def __init__(self, tensor: torch.Tensor, single: torch.dtype) -> None:
        self.tensor, self.single = tensor, single
        """The type that stands for float32, which is float64 where products in that cannot be trusted."""
        self.shape, self.ndim, self.size = tuple(tensor.shape), tensor.ndim, tensor.numel()

    def __formula__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Run it with all its arrays here, so that no matrix is made of vectors on the host."""
        answer = function(*(self._wrap(self._unwrap(each)) for each in arguments))
        return tuple(map(_if_vector_on_host, answer)) if type(answer) is tuple else _if_vector_on_host(answer)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> Any:
        return self._wrap(FUNCTIONS[ufunc](*map(self._unwrap, operands)))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in MAKERS:
            return self._wrap(MAKERS[function](self, *arguments, **options))
        return self._wrap(FUNCTIONS[function](*self._unwrap(arguments), **options))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.tensor.numpy(force=True), dtype, order="C", copy=copy)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        return self._wrap(self.tensor[self._unwrap(key)])

    def __setitem__(self, key: Any, given: Any) -> None:
        values = self._unwrap(given)
        self.tensor[self._unwrap(key)] = values.to(self.tensor.dtype) if torch.is_tensor(values) else values

    @property
    def dtype(self) -> np.dtype[Any]:
        return _in_numpy(self.tensor.dtype)

    @property
    def itemsize(self) -> int:
        return self.tensor.itemsize

    @property
    def T(self) -> Any:
        return self._wrap(self.tensor.T)

    @property
    def real(self) -> DeviceMatrix:
        return self

    def conj(self) -> DeviceMatrix:
        return self

    def astype(self, dtype: Any) -> Any:
        return self._wrap(self.tensor.to(self._type(dtype)))

    def copy(self) -> Any:
        return self._wrap(self.tensor.clone())

    def diagonal(self) -> Any:
        return self._wrap(self.tensor.diagonal())

    def reshape(self, *shape: int) -> Any:
        return self._wrap(self.tensor.reshape(shape))

    def _reduced(
        self, reduction: Callable[..., torch.Tensor], axis: Any = None, keepdims: bool = False
    ) -> Any:
        return self._wrap(reduction(self.tensor, dim=axis, keepdim=keepdims))

    sum = functools.partialmethod(_reduced, torch.sum)
    mean = functools.partialmethod(_reduced, torch.mean)
    max = functools.partialmethod(_reduced, torch.amax)
    min = functools.partialmethod(_reduced, torch.amin)

    def _type(self, dtype: Any) -> torch.dtype:
        return self.single if dtype == np.float32 else getattr(torch, np.dtype(dtype).name)

    def _wrap(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return DeviceMatrix(value, self.single) if value.ndim else np.asarray(value.item())[()]
        return tuple(map(self._wrap, value)) if isinstance(value, tuple) else value

    def _unwrap(self, value: Any) -> Any:
        """As PyTorch takes it. Numbers become Python's, and so take the precision of what they meet."""
        if type(value) is DeviceMatrix:
            return value.tensor
        if isinstance(value, np.ndarray) and value.ndim:
            return torch.tensor(value, dtype=self._type(value.dtype), device=self.tensor.device)
        if isinstance(value, np.ndarray | np.generic):
            return value.item()
        return tuple(map(self._unwrap, value)) if isinstance(value, tuple | list) else value

    def _filled(self, shape: Any, number: Any, dtype: Any = None, **defaults: Any) -> torch.Tensor:
        dtype = self._type(dtype or type(number))
        return self.tensor.new_full(shape if isinstance(shape, tuple) else (shape,), number, dtype=dtype)


def _if_vector_on_host(value: Any) -> Any:
    return np.asarray(value) if type(value) is DeviceMatrix and value.ndim == 1 else value


@functools.cache
def _in_numpy(dtype: torch.dtype) -> np.dtype[Any]:
    return torch.empty(0, dtype=dtype, device="cpu").numpy().dtype


def _matmul(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    dtype = torch.promote_types(left.dtype, right.dtype)
    return left.to(dtype) @ right.to(dtype)


MAKERS: dict[Any, Callable[..., torch.Tensor]] = {
    np.arange: lambda like, stop: torch.arange(stop, device=like.tensor.device),
    np.eye: lambda like, size, **defaults: torch.eye(size, dtype=torch.float64, device=like.tensor.device),
    np.full: DeviceMatrix._filled,
    np.empty_like: lambda like, _, shape: like.tensor.new_empty(shape),
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: torch.abs,
    np.sqrt: torch.sqrt,
    np.exp: torch.exp,
    np.maximum: torch.clamp_min,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.less: operator.lt,
    np.greater: operator.gt,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.flatnonzero: lambda mask: mask.nonzero()[:, 0],
    np.matmul: _matmul,
    np.vecdot: lambda left, right: (left * right).sum(-1),
    np.where: lambda condition, chosen, otherwise: torch.where(torch.as_tensor(condition), chosen, otherwise),
    np.concatenate: torch.cat,
    np.ones_like: torch.ones_like,
    np.linalg.eigh: torch.linalg.eigh,
    np.linalg.svd: torch.linalg.svd,
}
