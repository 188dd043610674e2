"""Measure the tables of docs/methods.md. Needs FASTICA_JIT_DATA; RSCRIPT may name an R that has JADE."""

import contextlib
import functools
import itertools
import os
import warnings

import mne
import numpy as np
from scipy import signal

from fastica_jit import amari_distance, analysis, fastica, methods, whitening
from fastica_jit.compare._programs import is_installed, tune_picard
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from testbed import densities, likelihood, recordings
from testbed.mixtures import mixing, mixture, or_mixture, recovery

from . import report
from .cases import run_in_r, unmixing_by
from .real_data import words
from .report import table


def timed(call, *arguments, **options):
    return seconds(functools.partial(call, *arguments, **options), budget=1)


def all_methods():
    """Mixed densities with a little autocorrelation, so that every method has something to go on."""
    rng, draws, trials = np.random.default_rng(0), list(densities.published().values()), []
    for _ in range(10):
        S = np.column_stack(
            [
                signal.lfilter([1], [1, -pole], draws[rng.integers(18)](rng, 5000))
                for pole in np.linspace(-0.3, 0.3, 6)
            ]
        )
        trials.append((S / S.std(axis=0) @ (A := mixing(rng, 6)).T, A))
    names = "infomax", "amica", "jade", "cubica", "sobi", "projection_pursuit", "radical", "kernel_ica"
    fits = {"fastica": fastica, 'fastica(fun="adaptive")': functools.partial(fastica, fun="adaptive")}
    rows = []
    for name, fit in (fits | {name: getattr(methods, name) for name in names}).items():
        runs = [(seconds(functools.partial(fit, X), most=2), A) for X, A in trials]
        errors = [amari_distance(result.unmixing, A) for (_, result), A in runs]
        rows.append(
            [f"`{name}`", f"{np.median(errors):.4f}", duration(np.median([took for (took, _), _ in runs]))]
        )
    return table(["Method", "Amari error", "time"], rows)


def infomax():
    def by_mne(X, extended):
        white = whitening(X)
        return mne.preprocessing.infomax(white.transform(X), extended=extended) @ white.matrix

    def by_picard(X, extended):
        from picard import picard
        from picard.densities import Tanh

        tune_picard()
        K, W, _ = picard(
            X.T,
            Tanh({"alpha": 1 if extended else 0.5}),
            ortho=False,
            extended=extended,
            tol=1e-6,
            random_state=0,
        )
        return W @ K

    peers, rows = {"MNE": by_mne} | ({"Picard": by_picard} if is_installed("picard") else {}), []
    for name, X in ("32 channels", recordings.eeglab()), ("64 channels", recordings.eegbci()):
        for extended, measure in (False, likelihood.logistic), (True, likelihood.extended):
            ours, result = timed(methods.infomax, X, extended=extended)
            cells, value = [], measure(X, result.unmixing)
            for peer in peers.values():
                took, unmixing = timed(peer, X, extended)
                cells.append(f"{ratio(took / ours)} ({value - measure(X, unmixing):+.4f})")
            rows.append([f"{name}, {measure.__name__}", duration(ours), *cells])
    X, stored = likelihood.eeglab_decomposition(recordings.data_path("eeglab"))
    ours = methods.infomax(X, extended=False).unmixing
    ours_like, mne_like = (
        np.abs(np.corrcoef(stored @ X.T, W @ X.T)[:32, 32:]).max(axis=1) for W in (ours, by_mne(X, False))
    )
    return table(["EEG", "`infomax`", *peers], rows) + (
        "\n\nThe decomposition stored with EEGLAB's epoched sample shares its best component with ours "
        f"(correlation {ours_like.max():.2f}) but few others (median {np.median(ours_like):.2f}; with MNE's "
        f"Infomax, {np.median(mne_like):.2f}). Our log likelihood on that data is higher by "
        f"{likelihood.logistic(X, ours) - likelihood.logistic(X, stored):.1f} per sample."
    )


def references():
    rows, rscript = [], os.environ.get("RSCRIPT", "Rscript")
    X, S, A = mixture(n=100_000, k=16)
    coloured = (
        np.column_stack(
            [signal.lfilter([1], [1, -pole], s) for s, pole in zip(S.T, np.linspace(-0.9, 0.9, 16))]
        )
        @ A.T
    )
    for name, data in ("jade", X), ("sobi", coloured):
        if theirs := run_in_r("JADE", f"{name.upper()}(X)$W", data, rscript):
            ours, result = timed(getattr(methods, name), data)
            apart = f"Amari distance between the two: {amari_distance(theirs[1], result.mixing):.0e}"
            rows.append(
                [
                    f"`{name}`, 100,000 x 16",
                    "R's JADE package",
                    duration(ours),
                    ratio(theirs[0] / ours),
                    apart,
                ]
            )
    if is_installed("mlpack"):
        import mlpack

        trials = list(densities.trials(2, 1000, 18, 0))
        ours, found = timed(lambda: [methods.radical(X).transform(X) for X, _ in trials])
        theirs, outputs = timed(
            lambda: [mlpack.radical(input_=X.copy(), seed=1)["output_ic"] for X, _ in trials]
        )
        errors = [
            np.mean(
                [
                    densities.error(np.linalg.lstsq(X - X.mean(axis=0), Y / Y.std(axis=0))[0].T, A)
                    for (X, A), Y in zip(trials, each)
                ]
            )
            for each in (found, outputs)
        ]
        rows.append(
            [
                "`radical`, 2 x 1,000",
                "mlpack",
                duration(ours / 18),
                ratio(theirs / ours),
                "errors {:.1f} and {:.1f}".format(*errors),
            ]
        )

    ours, found = timed(analysis.stability, X, runs=20)
    resampled = (X[np.random.default_rng(seed).integers(len(X), size=len(X))] for seed in range(20))
    theirs = sum(
        seconds(functools.partial(unmixing_by, "scikit-learn", rows), most=1)[0] for rows in resampled
    )
    rows.append(
        [
            "`analysis.stability`, 20 runs of 100,000 x 16",
            "the same fits by scikit-learn",
            duration(ours),
            ratio(theirs / ours),
            f"lowest quality {found.quality.min():.3f}",
        ]
    )

    if is_installed("nilearn"):
        rows.append(_beside_canica())
    return table(["Ours", "Reference", "our time", "times as fast", "Check"], rows)


def _beside_canica():
    import nibabel
    from nilearn.decomposition import CanICA

    rng, shape = np.random.default_rng(0), (30, 30, 20)
    places = np.indices(shape).reshape(3, -1).T
    maps = np.exp(-((places[:, None] - rng.uniform(3, np.subtract(shape, 3), (10, 3))) ** 2).sum(axis=2) / 10)
    subjects = [
        maps @ rng.standard_normal((10, 120)) + 0.7 * rng.standard_normal((len(maps), 120)) for _ in range(10)
    ]
    images = [nibabel.Nifti1Image(each.reshape(*shape, -1), np.eye(4)) for each in subjects]
    mask = nibabel.Nifti1Image(np.ones(shape, np.int8), np.eye(4))
    ours, result = timed(methods.group_ica, subjects, 10)
    options = {"smoothing_fwhm": None, "threshold": None, "n_init": 1, "do_cca": False}
    for seed in range(10):
        with contextlib.suppress(ValueError):  # on some seeds, its FastICA ends in NaN
            theirs, model = timed(CanICA(mask, 10, random_state=seed, **options).fit, images)
            break
    else:
        return ["`group_ica`, 10 simulated subjects", "nilearn's CanICA", duration(ours), "", "CanICA failed"]
    worst = recovery(maps, result.maps), recovery(maps, model.components_.T)
    check = "worst map's correlation {:.3f} and {:.3f}".format(*worst)
    return [
        "`group_ica`, 10 simulated subjects",
        "nilearn's CanICA, one start, no CCA",
        duration(ours),
        ratio(theirs / ours),
        check,
    ]


def profile():
    rows, rng = [], np.random.default_rng(0)
    studies = [(f"{name}'s genes", X, range(5, 55, 5)) for name, X in recordings.gene_sets().items()]
    for name, X, counts in [*studies, ("words", words(), (20, 40, 60))]:

        def by_scikit_learn(X=X, counts=counts):
            for count, seed in itertools.product(counts, range(20)):
                unmixing_by("scikit-learn", X[rng.integers(len(X), size=len(X))], count, "symmetric", seed)

        ours, found = timed(analysis.stability_profile, X, counts)
        plain, _ = timed(analysis.stability_profile, X, counts, fun="logcosh")
        theirs, _ = timed(by_scikit_learn)
        times = [f"{duration(took)} ({ratio(theirs / took)})" for took in (ours, plain)]
        rows.append([f"{name}, {len(X):,} x {X.shape[1]}", duration(theirs), *times, found.n_components])
    return table(["Data", "scikit-learn", "ours", 'with `fun="logcosh"`', "recommended"], rows)


def binary():
    rows = []
    for flips in 0, 0.02:
        shares = []
        for seed in range(20):
            X, _, A, _ = or_mixture(seed, flips)
            plain = fastica(X).mixing
            found = methods.binary_ica(X, 10).mixing, plain > plain.max(axis=0) / 2
            shares.append(
                [np.mean([(column == each.T).all(axis=1).any() for column in A.T]) for each in found]
            )
        rows.append([f"{flips:.0%}", *(f"{share:.1%}" for share in np.mean(shares, axis=0))])
    return table(["Bits flipped", "`binary_ica`", "FastICA, rounded"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([all_methods, profile, references, binary, infomax], __doc__)
