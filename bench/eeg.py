"""Measure the tables of docs/eeg.md. Needs FASTICA_JIT_DATA. jamica alone takes about 25 minutes."""

import functools
import time
import warnings

import mne
import numpy as np

from fastica_jit.compare._programs import is_installed
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from fastica_jit.methods import amica, amica_mixture
from fastica_jit.mne import fit_ica
from testbed import likelihood, recordings

from . import report
from .report import table

SEEDS = range(5)
JAMICA_ITERATIONS = 2000
HELD_OUT_SECONDS = 5
RECORDINGS = {"eeglab": recordings.eeglab_raw, "eegbci": recordings.eegbci_raw}


def unmixing_of(ica):
    return ica.unmixing_matrix_ @ ica.pca_components_ / ica.pre_whitener_.T


def ours(method, raw, seed):
    return unmixing_of(fit_ica(raw, method=method, random_state=seed))


def by_mne(method, fit_params, raw, seed):
    ica = mne.preprocessing.ICA(len(raw.ch_names), method=method, fit_params=fit_params, random_state=seed)
    return unmixing_of(ica.fit(raw))


def by_jamica(raw, n_iterations, n_models):
    import jamica

    config = jamica.AmicaConfig(max_iter=n_iterations, num_models=n_models)
    return jamica.Amica(config, random_state=0).fit(1e6 * raw.get_data())


@functools.cache
def jamica_timed(name, n_models=1):
    raw = RECORDINGS[name]()
    by_jamica(raw, 5, n_models)  # compiles
    start = time.perf_counter()
    fit = by_jamica(raw, JAMICA_ITERATIONS, n_models)
    return time.perf_counter() - start, fit


def measured(fit, raw):
    """The median time, and each seed's information reduction."""
    fit(raw, 0)
    times, matrices = zip(*(seconds(functools.partial(fit, raw, seed), most=1) for seed in SEEDS))
    return np.median(times), [likelihood.information_reduction(raw.get_data().T, W) for W in matrices]


def jamica_measured(name, raw):
    took, fit = jamica_timed(name)
    return took, [likelihood.information_reduction(raw.get_data().T, np.asarray(fit.unmixing_matrix_sensor_))]


def eeg():
    fits = {
        f"`{name}`": functools.partial(ours, name) for name in ("sobi", "jade", "fastica", "infomax", "amica")
    }
    fits["MNE's FastICA"] = functools.partial(by_mne, "fastica", None)
    fits["MNE's extended Infomax"] = functools.partial(by_mne, "infomax", {"extended": True})
    rivals = {
        "MNE's FastICA": "`fastica`",
        "MNE's extended Infomax": "`infomax`",
        "jamica's AMICA": "`amica`",
    }
    rows, shares = {}, []
    for name, read in RECORDINGS.items():
        raw = read()
        found = {label: measured(fit, raw) for label, fit in fits.items()}
        if is_installed("jamica"):
            found["jamica's AMICA"] = jamica_measured(name, raw)
        for label, (took, reductions) in found.items():
            lead = f" ({ratio(took / found[rivals[label]][0])})" if label in rivals else ""
            rows.setdefault(label, [label]).extend([duration(took) + lead, f"{np.median(reductions):.3f}"])
        stored = np.load(recordings.data_path(f"amica/jamica_{name}.npy"))
        infomax = np.median(found["`infomax`"][1])
        gain = likelihood.information_reduction(raw.get_data().T, stored) - infomax
        share = (np.array(found["`amica`"][1]) - infomax) / gain
        shares.append(f"{share.min():.0%} to {share.max():.0%} on {len(raw.ch_names)} channels")
    header = ["Method", "32 channels: time", "bits", "64 channels: time", "bits"]
    return (
        f"{table(header, rows.values())}\n\nOf the gain over `infomax` in a stored run of jamica 0.4.0, "
        f"the seeds of `amica` reach {' and '.join(shares)}."
    )


def _gain_of_two(fitted, judged, seed):
    """In nats for each row; and the time of the fit with two models."""
    took, two = seconds(functools.partial(amica_mixture, fitted, 2, rng=seed), most=1)
    return two.log_likelihood(judged).mean() - amica(fitted, rng=seed).log_likelihood(judged).mean(), took


def mixture():
    rows = []
    for name, read in RECORDINGS.items():
        raw = read()
        X = raw.get_data().T
        fifths = np.random.default_rng(0).integers(5, size=len(X)), raw.times // HELD_OUT_SECONDS % 5
        held_out = [
            f"{_gain_of_two(X[fifth != 2], X[fifth == 2], 0)[0]:.2f}" for fifth in fifths
        ]  # compiles too
        gains, times = np.transpose([_gain_of_two(X, X, seed) for seed in SEEDS])
        (_, one), (their_time, two) = jamica_timed(name), jamica_timed(name, 2)
        their_gain = X.shape[1] * (two.log_likelihood[-1] - one.log_likelihood[-1])  # theirs is per channel
        ours = f"{duration(np.median(times))} ({ratio(their_time / np.median(times))})"
        spread = f"{gains.min():.2f} to {gains.max():.2f}"
        rows.append([X.shape[1], duration(their_time), ours, f"{their_gain:.2f}", spread, *held_out])
    gains = ["jamica's gain", "ours", "on held-out rows", "on held-out stretches"]
    return table(["Channels", "jamica's time", "ours", *gains], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([eeg, mixture], __doc__)
