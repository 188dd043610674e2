"""The array API back end. CuPy and PyTorch are tested where they are installed."""

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica
from fastica_jit._backends import device
from testbed.mixtures import assert_same_fit, mixture


@pytest.fixture(params=["strict", "torch on the CPU", "torch", "cupy"])
def move(request):
    """A function that takes a NumPy array to the device."""
    if request.param == "strict":
        return lambda X: array_api_strict.asarray(X, device=array_api_strict.Device("device1"))
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    if request.param == "torch" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return lambda X: torch.as_tensor(X, device="cuda" if request.param == "torch" else "cpu")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
def test_the_same_answer_and_the_same_device(move, dtype, algorithm, monkeypatch):
    monkeypatch.setattr(device, "SUM_ROWS", 9000)
    X = (100 * mixture(n=40_000)[0]).astype(dtype)
    X[12_345, 1] = 32_000
    moved = move(X)
    result = fastica(moved, algorithm=algorithm)
    assert_array_equal(result.outliers, [12_345])
    assert_same_fit(result, fastica(X, algorithm=algorithm), 1e-4 if algorithm == "symmetric" else 0.05)
    for use in result.transform, result.inverse_transform, lambda X: result.remove(X, 0):
        assert type(use(moved)) is type(moved) and use(moved).device == moved.device
        assert_allclose(device.to_host(use(moved)), use(X), rtol=1e-4, atol=1e-3)


def test_nan_is_located(move):
    X = mixture()[0]
    result, X[3001, 5] = fastica(X), np.nan
    for use in fastica, result.transform:
        with pytest.raises(ValueError, match="row 3,001, column 5"):
            use(move(X))
