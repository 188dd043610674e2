import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import wavfile

from fastica_jit import fastica, methods, whitening
from testbed.mixtures import mixing, recovery
from testbed.recordings import data_path, eeglab, foetal_ecg

both_modes = pytest.mark.parametrize("algorithm", ["symmetric", "deflation"])
too_short_to_tell = pytest.mark.filterwarnings("ignore:No component can be told")


@both_modes
def test_blinks_get_a_component_and_can_be_removed(algorithm):
    X = eeglab()
    result, blinks = fastica(X, algorithm=algorithm), X[:, 0] - X[:, 1]
    correlation = np.abs(np.corrcoef(blinks, result.transform(X).T)[0, 1:])
    assert correlation.max() > 0.9
    cleaned = result.remove(X, correlation.argmax())
    assert np.abs(cleaned[:, 0] - cleaned[:, 1]).max() < 0.3 * np.abs(blinks).max()


@pytest.mark.parametrize("fit", [fastica, methods.infomax])
def test_rescaling_a_channel_changes_no_source(fit):
    X = np.diff(eeglab(), axis=0)
    scaled = X * np.where(np.arange(32) == 4, 3, 1)
    alike = [
        recovery(fit(X, rng=seed).transform(X), fit(scaled, rng=seed).transform(scaled)) for seed in range(5)
    ]
    assert sorted(alike)[1] > 0.99  # rounding can tip a start that lies between two optima


@both_modes
def test_the_foetal_heartbeat_gets_a_component(algorithm):
    X = foetal_ecg()
    energy = fastica(X, algorithm=algorithm).transform(X) ** 2
    energy -= energy.mean(axis=0)
    lags = np.arange(80, 220)  # 68 to 187 beats a minute at 250 Hz
    echo = np.array([(energy[lag:] * energy[:-lag]).sum(axis=0) for lag in lags]) / (energy**2).sum(axis=0)
    rates = (60 * 250 / lags[echo.argmax(axis=0)])[echo.max(axis=0) > 0.3]
    assert (np.abs(rates - 135) < 5).any()


@both_modes
def test_speech(algorithm):
    names = "aew_a0001", "axb_a0004", "aew_a0003"
    S = np.column_stack(
        [wavfile.read(data_path(f"speech/cmu_arctic_us_{name}.wav"))[1][:44_000] for name in names]
    )
    X = S @ mixing(np.random.default_rng(0), 3).T
    assert recovery(S, fastica(X, algorithm=algorithm).transform(X)) > 0.99


@too_short_to_tell
def test_meg_after_maxfilter_has_rank_69():
    raw = mne.io.read_raw_fif(data_path("meg/sample_audvis_trunc_raw_sss.fif"))
    X = raw.get_data("meg").T
    result = fastica(X)
    assert result.rank == 69
    assert_allclose(
        result.inverse_transform(result.transform(X)) / X.std(axis=0), X / X.std(axis=0), atol=1e-3
    )


def test_meg_in_two_units_and_with_a_flat_channel():
    raw = mne.io.read_raw_fif(data_path("meg/141027_cropped_90Hz_raw.fif"), allow_maxshield="yes")
    assert whitening(raw.get_data("meg").T).rank == 306
    X = mne.io.read_raw_kit(data_path("meg/010409_Motor_task_coregist-export_tiny_1s.con")).get_data("meg").T
    assert whitening(X).rank == X.shape[1] - 1


@pytest.mark.parametrize("name", ["golub", "khan"])
@too_short_to_tell
def test_genes_match_the_subspace_of_an_svd(name):
    X = np.load(data_path(f"genes/{name}.npz"))["X"].astype(float)
    axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:10]
    found = np.linalg.qr(fastica(X, 10).mixing)[0]
    assert_allclose(np.linalg.svd(axes @ found)[1], 1, atol=1e-9)
