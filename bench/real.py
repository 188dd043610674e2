"""Time fastica beside its peers on real data, and write those tables and the chart of docs/performance.md."""

import bisect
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
from .real_data import TUNED_ON, UNSEEN, quality
from .report import table

SEEDS = range(3)
MOST_WORK_FOR_ALL = 3e8
"""Rows times components squared. Beyond, the slower peers take many minutes."""
HELD_OUT = 0.2
STRICT_STEPS = 2000


class Race(NamedTuple):
    """Seconds, and the quality that each side ends with."""

    ours: float
    ours_to_theirs: float
    theirs: float
    our_quality: float
    their_quality: float
    converged: float


def race(X, n_components, seed):
    theirs, unmixing = seconds(
        functools.partial(unmixing_by, "scikit-learn", X, n_components, "symmetric", seed), 1
    )
    their_quality = quality(X, unmixing)
    ours, result = seconds(functools.partial(fastica, X, n_components, rng=seed), 1)

    steps = []
    fastica(X, n_components, rng=seed, callback=steps.append)
    white = result.whitening.matrix
    whole = [step for step in steps if step.w.shape == result.w.shape]
    place = bisect.bisect(whole, False, key=lambda step: quality(X, step.w @ white) >= their_quality)
    to_theirs = _seconds_until(whole[place].n_iter, X, n_components, seed) if place < len(whole) else ours
    our_quality = quality(X, result.unmixing)
    return Race(ours, min(to_theirs, ours), theirs, our_quality, their_quality, result.converged)


def _seconds_until(n_iter, X, n_components, seed):
    """Of a whole fit, which a callback stops at that step."""
    fit = functools.partial(fastica, X, n_components, rng=seed, callback=lambda step: step.n_iter >= n_iter)
    return seconds(fit, 1)[0]


def races(real_sets):
    """For each set's label, the mean over the seeds."""
    found = {}
    for real in real_sets:
        X = real.load()
        for seed in SEEDS:  # compiles
            fastica(X, real.n_components, rng=seed)
        found[real.label(X)] = Race(*np.mean([race(X, real.n_components, seed) for seed in SEEDS], axis=0))
    return found


def mean_ratios(found):
    times = np.log([(each.theirs / each.ours, each.theirs / each.ours_to_theirs) for each in found.values()])
    return np.exp(times.mean(axis=0))


def tabulate(found):
    rows = [
        [
            label,
            duration(each.theirs),
            f"{duration(each.ours)} ({ratio(each.theirs / each.ours)})",
            f"{duration(each.ours_to_theirs)} ({ratio(each.theirs / each.ours_to_theirs)})",
            f"{each.our_quality / each.their_quality:.3f}"
            + ("" if each.converged == 1 else ", not converged"),
        ]
        for label, each in found.items()
    ]
    rows.append(["**geometric mean**", "", *(f"**{value:.1f}x**" for value in mean_ratios(found)), ""])
    header = ["Data", "scikit-learn", "ours, to converge", "ours, to its quality", "our quality over its"]
    return table(header, rows)


def real():
    found = races(TUNED_ON)
    converged, to_theirs = mean_ratios(found)
    report.publish(
        "real_headline",
        f"On {len(found)} real data sets, the default fit converges **{converged:.1f} times** as fast as "
        f"scikit-learn's default stops, and reaches the same quality **{to_theirs:.0f} times** as fast.",
    )
    draw(found)
    return tabulate(found)


def unseen():
    return tabulate(races(UNSEEN))


def draw(found):
    figure, ax = plt.subplots(figsize=(8, 5.2), layout="constrained")
    kinds = ("ours", "to converge", "#1f4e79"), ("ours_to_theirs", "to scikit-learn's quality", "#7fa8cf")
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
        rows.append([real.label(X), duration(ours.seconds), *cells])
    return table(["Data", "ours", *names, "R ica"], rows)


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
    report.main([real, unseen, real_peers, held_out], __doc__)
