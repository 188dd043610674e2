"""What kind of container something is. No optional package is imported to tell."""

import sys
from typing import Any

import numpy as np
from narwhals import dependencies

from .._core.types import Data


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance, without importing the module: nothing can be of its types before it is loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_frame(X: Data) -> bool:
    return is_instance(X, "pandas", "DataFrame")


def is_dask_frame(X: Data) -> bool:
    return is_instance(X, "dask.dataframe", "DataFrame")


def is_table(X: Data) -> bool:
    """Any other frame that narwhals knows."""
    if not hasattr(type(X), "columns") or is_frame(X) or is_dask_frame(X):
        return False
    is_lazy = dependencies.is_polars_lazyframe(X)
    return is_lazy or dependencies.is_into_dataframe(X) or is_instance(X, "pyarrow", "RecordBatch")


def is_data_array(X: Data) -> bool:
    return is_instance(X, "xarray", "DataArray")


def is_dask_array(X: Data) -> bool:
    return is_instance(X, "dask.array", "Array")


def is_recordings(X: Data) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and len(getattr(X[0], "shape", ())) == 2


def is_one_sample(X: Data) -> bool:
    if isinstance(X, list | tuple):
        return len(X) > 0 and np.isscalar(X[0])
    return len(getattr(X, "shape", ())) == 1 and not is_sparse(X)


def is_sparse(X: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_tensor(X: Any) -> bool:
    """An array of PyTorch, CuPy, JAX or another library of the array API, on any device."""
    return hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray)
