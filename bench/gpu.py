"""Time fastica on a GPU, beside fastica-torch on the same one. It needs PyTorch, CuPy and fastica-torch."""

import functools
import warnings

import numpy as np

from fastica_jit import fastica
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from testbed import mixtures, recordings

from . import report
from .real_data import RealSet, language_model, patches
from .report import table

PEER_TOL = 1e-4
BUDGET = 0.3


def clean(n, k):
    """As `mixtures.mixture`, but drawn on the GPU."""
    import torch

    uniform = torch.rand(n, k, device="cuda", generator=torch.Generator("cuda").manual_seed(1)) * 2 - 1
    laplace = uniform.sign() * (1 - uniform.abs()).clamp(min=1e-7).log() * 0.5**0.5
    S = torch.where(torch.arange(k, device="cuda") % 2 == 0, laplace, uniform * 3**0.5)
    return S @ S.new_tensor(mixtures.mixing(np.random.default_rng(1), k).T)


SETS = [
    RealSet("clean mixture", lambda: clean(10_000_000, 64)),
    RealSet("clean mixture", lambda: clean(1_000_000, 768)),
    RealSet("EEG", recordings.eegbci),
    RealSet("patches", lambda: patches("grass", 12, 200_000)),
    RealSet("colour patches", lambda: patches("astronaut", 16, 200_000)),
    RealSet("words", language_model),
]


def quality(X, unmixing):
    """That of `compare`, computed on the GPU."""
    import torch

    sources = (X - X.mean(0)).double() @ torch.as_tensor(unmixing, device="cuda").double().T
    size = (sources / sources.std(0)).abs()
    return float(((size + (-2 * size).exp().log1p() - np.log(2)).mean(0) - 0.374567).abs().sum())


def timed(fit, X):
    """The first call compiles, and does not count."""
    fit(X)
    return seconds(functools.partial(fit, X), BUDGET)


def by_peer(X, **options):
    from fastica_torch import FastICA

    model = FastICA(random_state=0, **options).fit(X)
    return model.components_.cpu(), model.n_iter_ < model.max_iter


def by_us(X, **options):
    result = fastica(X, progress=False, **options)
    return result.unmixing, result.converged


def cells(X):
    import cupy

    theirs, (unmixing, has_converged) = timed(by_peer, X)
    their_quality = quality(X, unmixing)
    yield duration(theirs) + ("" if has_converged else ", not converged")
    fits = [
        (functools.partial(by_peer, whiten_solver="eigh"), X),
        (by_us, X),
        (functools.partial(by_us, tol=PEER_TOL), X),
        (functools.partial(by_us, tol=PEER_TOL), cupy.from_dlpack(X)),
    ]
    for fit, data in fits:
        took, (unmixing, has_converged) = timed(fit, data)
        ending = "" if has_converged else ", not converged"
        yield f"{duration(took)} ({ratio(theirs / took)}, {quality(X, unmixing) / their_quality:.3f}){ending}"


def gpu():
    import torch

    rows = []
    for each in SETS:
        X = torch.as_tensor(each.load(), dtype=torch.float32, device="cuda").contiguous()
        rows.append([each.label(X), *cells(X)])
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Data", "fastica-torch", "with its eigh", "ours", "with `tol=1e-4`", "the same on CuPy"]
    return f"{table(header, rows)}\n\n{torch.cuda.get_device_name()}, beside {report.machine()}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([gpu], __doc__)
