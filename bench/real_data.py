"""The real data on which speed is judged, and the measure of quality. docs/development.md has the credits."""

from collections.abc import Callable
from typing import NamedTuple

import mne
import numpy as np
import skimage.data
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from fastica_jit.compare import _measures
from testbed import recordings
from testbed.recordings import data_path


class RealSet(NamedTuple):
    name: str
    load: Callable[[], np.ndarray]
    n_components: int | None = None

    def label(self, X):
        cut = f" to {self.n_components}" if self.n_components else ""
        return f"{self.name}, {len(X):,} x {X.shape[1]:,}{cut}"


def quality(X, unmixing):
    return _measures.quality(_measures.standardised_sources(X, unmixing))


def patches(picture, side, count):
    windows = sliding_window_view(getattr(skimage.data, picture)().astype(float), (side, side), axis=(0, 1))
    rng = np.random.default_rng(0)
    top, left = (rng.integers(size, size=count) for size in windows.shape[:2])
    return windows[top, left].reshape(count, -1)


def _embeddings(model, tensor):
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as weights:
        return weights.get_tensor(tensor)


def words():
    return _embeddings("sentence-transformers/all-MiniLM-L6-v2", "embeddings.word_embeddings.weight")


def language_model():
    return _embeddings("distilbert/distilgpt2", "transformer.wte.weight")


def _emg(n_delays):
    """Each channel beside delayed copies of itself, as for finding motor units."""
    counts = recordings.hdemg()[0]
    return sliding_window_view(counts, n_delays, axis=0).reshape(len(counts) - n_delays + 1, -1)


def _leukaemia():
    return np.log(np.load(data_path("genes/golub.npz"))["X"].clip(min=20.0)).astype(float)


def _eeg_epochs():
    return np.hstack(mne.read_epochs_eeglab(data_path("eeglab/eeglab_data_epochs_ica.set")).get_data()).T


def _stock_returns():
    from skfolio.datasets import load_sp500_dataset

    return np.diff(np.log(load_sp500_dataset().to_numpy()), axis=0)


TUNED_ON = [
    RealSet("foetal ECG", recordings.foetal_ecg),
    RealSet("digits", lambda: load_digits().data, 30),
    RealSet("tumours", _leukaemia, 10),
    RealSet("genes", lambda: _leukaemia().T, 30),
    RealSet("EEG", recordings.eeglab),
    RealSet("EEG", recordings.eegbci),
    RealSet("patches", lambda: patches("camera", 8, 100_000)),
    RealSet("patches", lambda: patches("grass", 12, 50_000)),
    RealSet("EMG", lambda: _emg(4), 128),
    RealSet("words", words, 100),
    RealSet("words", words, 300),
]
UNSEEN = [
    RealSet("stock returns", _stock_returns),
    RealSet("genes", lambda: np.load(data_path("genes/khan.npz"))["X"].T.astype(float), 25),
    RealSet("EEG epochs", _eeg_epochs),
    RealSet("EMG", lambda: _emg(1)),
    RealSet("patches", lambda: patches("gravel", 10, 60_000)),
    RealSet("colour patches", lambda: patches("astronaut", 8, 100_000), 80),
    RealSet("words", lambda: _embeddings("google-t5/t5-small", "shared.weight"), 64),
]
"""No setting of the symmetric solver was chosen with these. The first four were checks for deflation."""
