"""A contrast that the user has written for the arrays of X's own library."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.types import Data
from . import tensors
from .kinds import is_recordings, is_tensor
from .tensors import from_host, to_host


def taking_numpy_too(fun: Any, X: Data) -> Any:
    """Its statistics are computed in NumPy, and so are the passes over a tensor on the host."""
    tensor = X[0] if is_recordings(X) else X
    if not (callable(fun) and is_tensor(tensor)) or isinstance(fun, type):
        return fun
    if tensors.is_on_host(tensor) and _takes_numpy(fun):
        return fun
    return functools.partial(_call_beside, tensor, fun)


def _takes_numpy(fun: Callable[[Any], Any]) -> bool:
    try:
        fun(np.ones((1, 1)))
    except (TypeError, AttributeError):
        return False
    return True


def _call_beside(tensor: Any, fun: Callable[[Any], Any], y: Any) -> Any:
    if is_tensor(y):
        return fun(y)
    answer = fun(from_host(y, tensor))
    if not isinstance(answer, tuple | list):
        return answer  # for `Custom` to refuse
    return [to_host(term) if is_tensor(term) else term for term in answer]
