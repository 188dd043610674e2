"""Settings for the tests, the examples in docstrings and the benchmarks alike."""

import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")

collect_ignore = ["fastica_jit/_kernels/cuda", "fastica_jit/_backends/device_matrix.py"]
"""They have no examples, and import PyTorch."""


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
