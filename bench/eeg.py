"""Measure the table of docs/eeg.md. Needs FASTICA_JIT_DATA. jamica alone takes several minutes."""

import functools
import time
import warnings

import mne
import numpy as np

from fastica_jit.compare._programs import is_installed
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from fastica_jit.mne import fit_ica
from testbed import likelihood, recordings

from . import report
from .report import table

SEEDS = range(5)
JAMICA_ITERATIONS = 2000
RECORDINGS = {"eeglab": recordings.eeglab_raw, "eegbci": recordings.eegbci_raw}


def unmixing_of(ica):
    return ica.unmixing_matrix_ @ ica.pca_components_ / ica.pre_whitener_.T


def ours(method, raw, seed):
    return unmixing_of(fit_ica(raw, method=method, random_state=seed))


def by_mne(method, fit_params, raw, seed):
    ica = mne.preprocessing.ICA(len(raw.ch_names), method=method, fit_params=fit_params, random_state=seed)
    return unmixing_of(ica.fit(raw))


def by_jamica(raw, n_iterations):
    import jamica

    model = jamica.Amica(jamica.AmicaConfig(max_iter=n_iterations), random_state=0)
    return np.asarray(model.fit(1e6 * raw.get_data()).unmixing_matrix_sensor_)


def measured(fit, raw):
    """The median time, and each seed's information reduction."""
    fit(raw, 0)
    times, matrices = zip(*(seconds(functools.partial(fit, raw, seed), most=1) for seed in SEEDS))
    return np.median(times), [likelihood.information_reduction(raw.get_data().T, W) for W in matrices]


def jamica_measured(raw):
    by_jamica(raw, 5)  # compiles
    start = time.perf_counter()
    unmixing = by_jamica(raw, JAMICA_ITERATIONS)
    return time.perf_counter() - start, [likelihood.information_reduction(raw.get_data().T, unmixing)]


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
            found["jamica's AMICA"] = jamica_measured(raw)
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([eeg], __doc__)
