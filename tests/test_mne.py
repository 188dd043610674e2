from unittest import mock

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastica_jit.mne import fit_ica
from fastica_jit.sklearn import FastICA
from testbed.mixtures import mixture, recovery
from testbed.recordings import data_path, eeglab_raw

pytestmark = pytest.mark.filterwarnings("default::RuntimeWarning")  # MNE's advice comes as these


def prepared(reference):
    raw = eeglab_raw()
    montage = mne.channels.read_custom_montage(data_path("eeglab/eeglab_chan32.locs"))
    raw.rename_channels(dict(zip(raw.ch_names, montage.ch_names))).set_montage(montage)
    eye = mne.io.RawArray(np.diff(raw.get_data([1, 0]), axis=0), mne.create_info(["eye"], 128, "eog"))
    raw.add_channels([eye], force_update_info=True).info["bads"] = ["T7"]
    if reference != "recorded":
        raw.set_eeg_reference(projection=reference == "projected").apply_proj()
    return raw


@pytest.mark.parametrize("reference", ["recorded", "average", "projected"])
@pytest.mark.parametrize("is_epoched", [False, True])
def test_the_whole_workflow(reference, is_epoched, tmp_path):
    inst = prepared(reference)
    if is_epoched:
        inst = mne.make_fixed_length_epochs(inst, 2, preload=True)
    before = inst.get_data()
    ica = fit_ica(inst)
    assert isinstance(ica, mne.preprocessing.ICA) and "T7" not in ica.ch_names
    assert ica.n_components_ == (31 if reference == "recorded" else 30)
    sources = ica.get_sources(inst).get_data()
    assert_allclose(
        np.cov(np.hstack(sources) if is_epoched else sources, bias=True), np.eye(ica.n_components_), atol=1e-6
    )
    assert_allclose(ica.apply(inst.copy()).get_data(), before, atol=1e-11)
    assert_allclose(inst.get_data(), before, rtol=0)

    ica.exclude, scores = ica.find_bads_eog(inst, "eye")
    assert abs(scores[ica.exclude[0]]) > 0.9
    ica.save(tmp_path / "x-ica.fif")
    cleaned = mne.preprocessing.read_ica(tmp_path / "x-ica.fif").apply(inst.copy())
    assert np.abs(cleaned.get_data("FPz")).max() < 0.5 * np.abs(inst.get_data("FPz")).max()
    assert len(ica.find_bads_ecg(inst, "Cz", method="correlation")[1]) == ica.n_components_

    other = fit_ica(inst, 15, rng=1)
    mne.preprocessing.corrmap([ica, other], (0, ica.exclude[0]), threshold=0.9, label="blink", plot=False)
    assert other.labels_["blink"]
    assert_allclose(other.apply(inst.copy()).get_data(), before, atol=1e-11)
    if reference == "projected":
        assert ica.plot_components(range(3), show=False).axes
        assert ica.plot_sources(inst, show=False).axes
        assert ica.plot_properties(inst, 0, show=False)[0].axes
        assert ica.plot_overlay(inst.average() if is_epoched else inst, show=False).axes


def test_channel_types_picks_and_bad_spans():
    X, S, _ = mixture(p=9)
    X = X * np.repeat([1e-5, 1e-13, 1e-11], 3)
    X[1000:1500] = np.random.default_rng(0).standard_normal((500, 9)) * 1e-3
    raw = mne.io.RawArray(X.T, mne.create_info(9, 100, ["eeg"] * 3 + ["mag"] * 3 + ["grad"] * 3))
    raw.set_annotations(mne.Annotations(10, 5, "BAD_movement"))
    good, ica = np.r_[:1000, 1500:4000], fit_ica(raw)
    assert ica.n_samples_ == 3500 and ica.n_components_ == 6
    assert recovery(S[good], ica.get_sources(raw).get_data().T[good]) > 0.99
    assert fit_ica(raw, picks="meg", decim=2).ch_names == raw.ch_names[3:]


@pytest.mark.filterwarnings("ignore:No component can be told")
def test_maxfilter_rank_survives_filtering():
    raw = mne.io.read_raw_fif(data_path("meg/sample_audvis_trunc_raw_sss.fif"), preload=True).pick("meg")
    assert fit_ica(raw.filter(20, None, method="iir")).n_components_ == 69


def test_mne_s_own_fit_runs_on_our_estimator():
    raw = prepared("recorded")
    with mock.patch("sklearn.decomposition.FastICA", side_effect=FastICA) as ours:
        ica = mne.preprocessing.ICA(20, method="fastica").fit(raw)
    ours.assert_called_once()
    assert np.abs(ica.find_bads_eog(raw, "eye")[1]).max() > 0.9
