"""What a kernel must bring along to answer a request over tiles."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from .._core.contrast import Contrast
from .._core.request import Request, Sums
from .._core.types import Array
from .nonlinearities import FORMULAS

Asked = TypeVar("Asked", bound=Request[Any])


class TilePass(ABC, Generic[Asked, Sums]):
    """A request, made ready once for all the tasks of a pass over tiles of one precision."""

    def __init__(self, request: Asked, precision: Any) -> None:
        self.request, self.precision = request, precision
        self._scratch: dict[int, Any] = {}

    def scratch(self, allocate: Callable[[], Any]) -> Any:
        """Buffers that all of a thread's tasks share."""
        thread = threading.get_ident()
        if thread not in self._scratch:
            self._scratch[thread] = allocate()
        return self._scratch[thread]

    @classmethod
    def serves(cls, request: Asked, precision: Any) -> bool:
        return True

    @abstractmethod
    def run(self, tiles: Array, chosen: Array) -> Sums:
        """Allocate the kernel's buffers, and sum over all the lanes of tiles[chosen]."""

    @abstractmethod
    def corrected(self, sums: Sums, n_zeros: int) -> Sums:
        """The merged sums of a pass, less what the rows of zeros that fill the tiles have added."""


class ContrastPass(TilePass[Any, Sums]):
    """For a request with filters `w` and a `contrast`."""

    def __init__(self, request: Any, precision: Any) -> None:
        super().__init__(request, precision)
        self.w = np.array(request.w, precision, order="C")
        self.formula = FORMULAS[type(request.contrast)](*vars(request.contrast).values())

    @classmethod
    def serves(cls, request: Any, precision: Any) -> bool:
        return type(request.contrast) in FORMULAS


@functools.lru_cache(maxsize=2)
def sums_of_zeros(contrast: Contrast, n_zeros: int) -> tuple[Array, Array]:
    """So many times g'(0) and G(0): one of each, or one for each component."""
    _, dg, value = contrast.terms(np, np.zeros((1, 1)))
    return n_zeros * dg[:, 0], n_zeros * value[:, 0]
