"""Time fastica beside its peers on real data, and write those tables and the chart of docs/performance.md."""

import functools
import warnings
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

from fastica_jit import fastica
from fastica_jit.compare import compare
from fastica_jit.compare._programs import PEERS
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds

from . import report
from .cases import run_in_r, unmixing_by
from .real_data import TUNED_ON, UNSEEN, language_model, quality
from .report import table

SEEDS = range(3)
THEIR_TOL = 1e-4
WARMING_COMPONENTS = 100
MOST_WORK_FOR_ALL = 3e8
"""Rows times components squared. Beyond, the slower peers take many minutes."""
HELD_OUT = 0.2
STRICT_STEPS = 2000


class Race(NamedTuple):
    """Seconds; the quality that each of our calls ends with, over scikit-learn's; and the share converged."""

    theirs: float
    ours: float
    at_their_tol: float
    quality: float
    quality_at_their_tol: float
    converged: float


def race(X, n_components, algorithm, seed):
    theirs, unmixing = seconds(
        functools.partial(unmixing_by, "scikit-learn", X, n_components, algorithm, seed), 1
    )
    fit = functools.partial(fastica, X, n_components, algorithm=algorithm, rng=seed)
    times, results = zip(seconds(fit, 1), seconds(functools.partial(fit, tol=THEIR_TOL), 1))
    qualities = [quality(X, result.unmixing) / quality(X, unmixing) for result in results]
    return Race(theirs, *times, *qualities, np.mean([result.converged for result in results]))


def races(real_sets, algorithm="symmetric"):
    """For each set's label, the mean over the seeds."""
    found = {}
    for real in real_sets:
        X = real.load()
        fastica(X, min(real.n_components or X.shape[1], WARMING_COMPONENTS), algorithm=algorithm)  # compiles
        found[real.label(X)] = Race(
            *np.mean([race(X, real.n_components, algorithm, seed) for seed in SEEDS], axis=0)
        )
    return found


def mean_ratios(found):
    times = np.log([(each.theirs / each.ours, each.theirs / each.at_their_tol) for each in found.values()])
    return np.exp(times.mean(axis=0))


def tabulate(found):
    rows = [
        [
            label,
            duration(each.theirs),
            f"{duration(each.ours)} ({ratio(each.theirs / each.ours)})",
            f"{each.quality:.3f}" + ("" if each.converged == 1 else ", not converged"),
            f"{duration(each.at_their_tol)} ({ratio(each.theirs / each.at_their_tol)})",
            f"{each.quality_at_their_tol:.3f}",
        ]
        for label, each in found.items()
    ]
    by_default, at_their_tol = (f"**{value:.1f}x**" for value in mean_ratios(found))
    rows.append(["**geometric mean**", "", by_default, "", at_their_tol, ""])
    header = ["Data", "scikit-learn", "ours, by default", "quality", "with `tol=1e-4`", "quality"]
    return table(header, rows)


def real():
    found = races(TUNED_ON)
    by_default, at_their_tol = mean_ratios(found)
    qualities = [each.quality_at_their_tol for each in found.values()]
    report.publish(
        "real_headline",
        f"On {len(found)} real data sets, the default fit converges **{by_default:.1f} times** as fast as "
        f"scikit-learn's default stops. With its `tol=1e-4`, ours is **{at_their_tol:.1f} times** "
        f"as fast, at {min(qualities):.3f} to {max(qualities):.3f} of its quality.",
    )
    draw(found)
    return tabulate(found)


def unseen():
    return tabulate(races(UNSEEN))


def deflation():
    return tabulate(races(TUNED_ON, "deflation"))


def deflation_unseen():
    return tabulate(races(UNSEEN, "deflation"))


def draw(found):
    figure, ax = plt.subplots(figsize=(8, 5.2), layout="constrained")
    kinds = (
        ("ours", "by default, to convergence", "#1f4e79"),
        ("at_their_tol", "with tol=1e-4, as scikit-learn", "#7fa8cf"),
    )
    for offset, (field, label, color) in zip((-0.2, 0.2), kinds):
        values = [each.theirs / getattr(each, field) for each in found.values()]
        bars = ax.barh(np.arange(len(values)) + offset, values, 0.38, color=color, label=label)
        ax.bar_label(bars, list(map(ratio, values)), padding=2, fontsize=8)
    ax.set_yticks(range(len(found)), list(found))
    ax.set(xlabel="times as fast as scikit-learn's default", title="fastica_jit on real data")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.margins(x=0.08)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(report.ROOT / "docs/images/speed.png", dpi=100)


def real_peers():
    names = [name for name in ("fastica-torch", "picard") if PEERS[name].is_installed]
    rows = []
    for real in TUNED_ON:
        X = real.load()
        k = real.n_components or X.shape[1]
        if len(X) * k * k > MOST_WORK_FOR_ALL:
            continue
        ours, *others = compare(X, k, peers=names).rows.values()
        cells = [row.failure or f"{ratio(row.ratio)} ({ours.quality / row.quality:.3f})" for row in others]
        if len(X) > X.shape[1] and (in_r := run_in_r("ica", f"icafast(X, {k})$W", X)):
            took, unmixing = in_r
            cells.append(f"{ratio(took / ours.seconds)} ({ours.quality / quality(X, unmixing):.3f})")
        else:
            cells.append("")
        rows.append([real.label(X), *cells])
    return table(["Data", *names, "R ica"], rows)


def _by_ica_lens(X):
    """It always takes 200 steps. Without its scaling of the rows, it solves the same problem."""
    from icalens import ICALens

    lens = ICALens(model_id="distilbert/distilgpt2", model_revision="main", icalens_preprocessing="none")
    lens.fit(X, layer=0, device="cpu")
    sources = lens.transform(np.vstack([np.zeros(X.shape[1]), np.eye(X.shape[1])], dtype=X.dtype), layer=0)
    return (sources[1:] - sources[0]).T


def _with_ending(result):
    return result.unmixing, "" if result.converged else ", not converged"


def many_components():
    """All 768 dimensions of a language model's embeddings. Each program is timed once."""
    X = language_model()
    fastica(X[:, :WARMING_COMPONENTS])  # compiles
    fits = {
        "scikit-learn": lambda: (unmixing_by("scikit-learn", X, None, "symmetric", 0), ""),
        "ICA Lens, on the CPU": lambda: (_by_ica_lens(X), ""),
        "ours, by default": lambda: _with_ending(fastica(X)),
        "ours, with `tol=1e-4`": lambda: _with_ending(fastica(X, tol=THEIR_TOL)),
    }
    found = {name: seconds(fit, most=1) for name, fit in fits.items()}
    theirs, (their_unmixing, _) = found["scikit-learn"]
    their_quality = quality(X, their_unmixing)
    rows = [
        [name, duration(took), ratio(theirs / took), f"{quality(X, unmixing) / their_quality:.3f}{ending}"]
        for name, (took, (unmixing, ending)) in found.items()
    ]
    return table([f"words, {len(X):,} x {X.shape[1]}", "time", "beside scikit-learn", "quality"], rows)


def held_out():
    """What ending a long fit by the sampling error costs, on rows that the fit has not seen."""
    rows = []
    for real in TUNED_ON[-3:]:
        X = real.load()
        is_held = np.random.default_rng(1).random(len(X)) < HELD_OUT  # the rule was tuned on split 0
        for seed in SEEDS:
            fit = functools.partial(fastica, X[~is_held], real.n_components, rng=seed)
            if (default := fit()).stopped_by != "sampling_error":
                continue
            with warnings.catch_warnings(action="ignore"):
                strict = fit(tol=1e-8, max_iter=STRICT_STEPS)
            change = quality(X[is_held], default.unmixing) / quality(X[is_held], strict.unmixing) - 1
            ending = "" if strict.converged else ", not converged"
            rows.append([real.label(X), seed, default.n_iter, f"{strict.n_iter}{ending}", f"{change:+.2%}"])
    return table(["Data", "seed", "steps by default", "with `tol=1e-8`", "quality on the other rows"], rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "No component can be told")  # 72 tumours are too few to tell
    report.main(
        [real, unseen, deflation, deflation_unseen, real_peers, held_out],
        __doc__,
        only_if_named=[many_components],
    )
