"""The array API back end. Tensors on the CPU are forced through it; GPUs are used where there are any."""

import functools

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastica_jit import fastica, fixed_point_update, methods, whitening
from fastica_jit._backends import device, device_pass, tensors
from fastica_jit._backends.device import DeviceRecording
from fastica_jit._backends.device_library import Device
from fastica_jit._backends.device_pass import DevicePass
from fastica_jit._backends.stores import as_numpy
from fastica_jit._backends.tensors import to_host
from fastica_jit._contrasts import LogCosh
from fastica_jit._core.component_requests import Score
from fastica_jit._core.request import Projection
from fastica_jit._runtime.runtime import Runtime
from testbed.mixtures import assert_same_fit, mixture, recovery


@pytest.fixture
def forced(monkeypatch):
    """No tensor counts as being on the host, and blocks are short. Some pass must reach the device."""
    passes, reduce = [], DevicePass.reduce
    monkeypatch.setattr(tensors, "is_on_host", lambda tensor: False)
    monkeypatch.setattr(device, "SUM_ROWS", 9000)
    monkeypatch.setattr(DevicePass, "reduce", lambda *arguments: passes.append(1) or reduce(*arguments))
    yield passes
    assert passes, "the test has not reached the device back end"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["strict", "torch", "torch on a GPU", "cupy"])
def move(request):
    """A function that takes a NumPy array to the device."""
    if request.param == "strict":
        return lambda X: array_api_strict.asarray(X, device=array_api_strict.Device("device1"))
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    if request.param == "torch on a GPU" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    return lambda X: torch.as_tensor(X, device="cpu" if request.param == "torch" else "cuda")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
def test_the_same_answer_and_the_same_device(move, forced, dtype, algorithm):
    X = (100 * mixture(n=40_000)[0]).astype(dtype)
    X[12_345, 1] = 32_000
    moved = move(X)
    result = fastica(moved, algorithm=algorithm)
    assert_array_equal(result.outliers, [12_345])
    assert_same_fit(result, fastica(X, algorithm=algorithm), 1e-4 if algorithm == "symmetric" else 0.05)
    for use in result.transform, result.inverse_transform, lambda X: result.remove(X, 0):
        assert type(use(moved)) is type(moved) and use(moved).device == moved.device
        assert_allclose(to_host(use(moved)), use(X), rtol=1e-4, atol=1e-2)
    for out in move(np.empty(X.shape)), np.empty(X.shape):
        assert result.transform(moved, out) is out
        assert_allclose(as_numpy(out), result.transform(X), atol=1e-4)


@pytest.mark.parametrize(
    "fit",
    [
        functools.partial(fastica, fun="adaptive"),
        functools.partial(fastica, n_components=3, tol=1e-12),
        functools.partial(fastica, n_components=2, n_pca="all"),
        methods.infomax,
        functools.partial(methods.amica, n_components=3, n_rejections=1, tol=1e-6),
        methods.jade,
        methods.projection_pursuit,
    ],
)
def test_other_solvers(move, forced, fit):
    X = mixture(n=12_000, k=4)[0]
    assert_same_fit(fit(move(X)), fit(X), 2e-2)


def test_complex_wide_and_gapped_data(move, forced):
    rng, X = np.random.default_rng(0), mixture(n=20_000, k=4)[0]
    Z = 1j ** rng.integers(4, size=X.shape) @ (X[:4] + 1j * X[4:8])
    wide = mixture(n=200, k=3, p=900)[0]
    X[5000:6500] = 9
    for data in Z, wide, X:
        result, expected = fastica(move(data)), fastica(data)
        assert_array_equal(result.outliers, expected.outliers)
        assert_same_fit(result, expected, 1e-3)
        assert_allclose(to_host(result.transform(move(data))), result.transform(data), atol=1e-9)


def test_a_device_without_float64_is_read_like_a_file(move, monkeypatch):
    monkeypatch.setattr(tensors, "is_on_host", lambda tensor: False)
    monkeypatch.setattr(tensors, "has_float64", lambda tensor: False)
    monkeypatch.setattr(DevicePass, "reduce", None)
    X = mixture()[0].astype(np.float32)
    result, out = fastica(move(X)), move(np.zeros_like(X))
    assert_same_fit(result, fastica(X))
    for sources in result.transform(move(X)), result.transform(move(X), out):
        assert sources.device == out.device
        assert_allclose(to_host(sources), result.transform(X), atol=1e-6)
    assert to_host(result.transform(move(X.astype(np.int32)))).dtype == np.float32


def test_nan_is_located(move, forced):
    X = mixture()[0]
    result = fastica(X)
    X[3001, 5] = np.nan
    for use in fastica, result.transform:
        with pytest.raises(ValueError, match="row 3,001, column 5"):
            use(move(X))


def test_a_pass_copies_once_each_way(move, forced, monkeypatch):
    X, w = mixture(n=40_000)[0], np.eye(6)
    samples = DeviceRecording(move(X), Runtime()).pack(Projection(np.zeros(6), w, np.float32))
    copies, put = [], Device.put
    monkeypatch.setattr(device_pass, "to_host", lambda tensor: copies.append("down") or to_host(tensor))
    monkeypatch.setattr(Device, "put", lambda *arguments: copies.append("up") or put(*arguments))
    assert_allclose(samples.reduce(Score(w, LogCosh())).gz, np.tanh(X).T @ X, atol=0.05)
    assert len(samples.parts) == 5 and copies == ["up", "down"]


@pytest.fixture
def products(torch):
    """A mode that lists the types of PyTorch's products, and can round their factors as TF32 does."""

    class Products(torch.overrides.TorchFunctionMode):
        def __init__(self, kept_bits=23):
            super().__init__()
            self.dropped, self.seen = 23 - kept_bits, []

        def __torch_function__(self, function, types, arguments=(), keywords=None):
            if "matmul" in function.__name__:
                self.seen.append(arguments[0].dtype)
                arguments = [self.rounded(factor) for factor in arguments]
            return function(*arguments, **keywords or {})

        def rounded(self, factor):
            if factor.dtype != torch.float32 or not self.dropped:
                return factor
            bits = factor.contiguous().view(torch.int32) + (1 << self.dropped - 1)
            return (bits >> self.dropped << self.dropped).view(torch.float32)

    return Products


def test_tf32_and_autocast_change_nothing(torch, forced, products):
    X = mixture(n=20_000, k=8)[0].astype(np.float32)
    expected, tensor = fastica(X), torch.as_tensor(X)
    with products(kept_bits=10):
        assert 1e-5 < (tensor @ torch.eye(8) - tensor).abs().max() < 1e-2
    for mode in products(kept_bits=10), torch.autocast("cpu"):
        with mode:
            result = fastica(tensor)
            sources, update = result.transform(tensor), fixed_point_update(tensor, np.eye(8))
        assert result.converged and result.n_iter == expected.n_iter
        assert_same_fit(result, expected, 2e-5)
        assert_allclose(sources.numpy(), result.transform(X), atol=1e-5)
        assert_allclose(update, fixed_point_update(X, np.eye(8)), atol=1e-6)


def test_float64_is_used_only_where_it_is_needed(torch, forced, products):
    for condition, dtype in (3, torch.float32), (1e4, torch.float64):
        tensor = torch.as_tensor(mixture(condition=condition)[0].astype(np.float32))
        white = whitening(tensor)
        with products() as mode:
            white.transform(tensor)
        assert mode.seen[-1] == dtype


def assert_rank_and_sources(torch, dtype):
    X, S, _ = mixture(n=20_000, k=5, p=8, condition=2)
    tensor = torch.as_tensor(X).to(getattr(torch, dtype))
    for data in tensor, [tensor[:9000], tensor[9000:]]:
        result = fastica(data)
        assert result.rank == 5 and recovery(S, result.transform(tensor).numpy()) > 0.99


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_short_floats_have_their_own_rounding(torch, dtype):
    assert_rank_and_sources(torch, dtype)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_and_so_they_have_on_a_device(torch, forced, dtype):
    assert_rank_and_sources(torch, dtype)


def assert_contrast_in_torch(torch):
    X = mixture()[0]
    result = fastica(torch.as_tensor(X), fun=lambda y: (torch.tanh(y), 1 - torch.tanh(y) ** 2))
    assert_same_fit(result, fastica(X, fun="logcosh"))


def test_a_contrast_written_in_torch(torch):
    assert_contrast_in_torch(torch)
    X = mixture()[0]
    in_numpy = fastica(torch.as_tensor(X), fun=lambda y: (np.tanh(y, y), (1 - y**2).mean(axis=-1)))
    assert_same_fit(in_numpy, fastica(X, fun="logcosh"))


def test_a_contrast_written_in_torch_on_a_device(torch, forced):
    assert_contrast_in_torch(torch)


def test_tensors_on_the_host_take_the_kernels_and_come_back_as_tensors(torch):
    X = mixture()[0]
    tensor, expected = torch.tensor(X, requires_grad=True), fastica(X)
    assert_array_equal(fastica(tensor).unmixing, expected.unmixing)
    for sources in expected.transform(tensor), torch.cat(expected.transform([tensor[:9], tensor[9:]])):
        assert_allclose(sources.numpy(), expected.transform(X), atol=1e-12)
    with pytest.raises(ValueError, match="corrupt"):
        expected.remove(tensor, 0, out=tensor)
    with pytest.raises(TypeError, match="bfloat16"):
        expected.transform(tensor, torch.empty(X.shape, dtype=torch.bfloat16))
