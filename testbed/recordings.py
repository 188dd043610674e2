"""Real recordings, found through FASTICA_JIT_DATA. docs/development.md lists them."""

import functools
import os
from pathlib import Path

import mne
import numpy as np
import pytest
import skimage.data

mne.set_log_level("ERROR")


def data_path(name):
    if "FASTICA_JIT_DATA" not in os.environ:
        pytest.skip("FASTICA_JIT_DATA is not set")
    return Path(os.environ["FASTICA_JIT_DATA"]) / name


def eeglab_raw():
    return mne.io.read_raw_eeglab(data_path("eeglab/eeglab_data.set"), preload=True).filter(1, None)


def eegbci_raw():
    runs = sorted(data_path("eegbci").glob("*.edf"))
    return mne.concatenate_raws([mne.io.read_raw_edf(run, preload=True).filter(1, None) for run in runs])


def eegbci_for_iclabel():
    """With electrode positions and the average reference."""
    raw = eegbci_raw()
    mne.datasets.eegbci.standardize(raw)
    return raw.set_montage("colin27_1005").set_eeg_reference("average")


@functools.cache
def eeglab():
    return eeglab_raw().get_data().T


@functools.cache
def eegbci():
    return eegbci_raw().get_data().T


def foetal_ecg():
    return np.loadtxt(data_path("foetal_ecg/foetal_ecg.dat"))[:, 1:]


def hdemg():
    """Samples of 64 electrodes at 2,048 Hz, and the firings of five known motor units."""
    with np.load(data_path("hdemg/hdemg_vastus_lateralis.npz")) as stored:
        return stored["counts"].astype(float), [np.flatnonzero(unit) for unit in stored["firings"].T]


def gene_sets():
    """Log expression, with genes as rows."""
    golub, khan = (np.load(data_path(f"genes/{name}.npz"))["X"].T for name in ("golub", "khan"))
    return {"Golub": np.log(np.maximum(golub, 20)), "Khan": khan}


def image_patches():
    windows = np.lib.stride_tricks.sliding_window_view(skimage.data.camera(), (8, 8))
    top, left = np.random.default_rng(0).integers(len(windows), size=(2, 20_000))
    return windows[top, left].reshape(-1, 64)
