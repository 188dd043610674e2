import datetime
import pickle
import tracemalloc
import warnings
from unittest import mock

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from fastica_jit import Exp, LogCosh, methods
from fastica_jit.mne import fit_ica
from fastica_jit.sklearn import FastICA
from testbed.mixtures import assert_same_fit, mixture, recovery
from testbed.recordings import data_path, eegbci_for_iclabel, eeglab_raw

pytestmark = pytest.mark.filterwarnings("default::RuntimeWarning")  # MNE's advice comes as these
few_of_many = pytest.mark.filterwarnings("ignore:No component can be told")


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


KINDS = ["eeg"] * 4 + ["mag"] * 3 + ["eog"]


def simulated(names=8, kinds=KINDS, n=6000, first_samp=0):
    _, S, A = mixture(n=n, k=8)
    S = np.column_stack(
        [signal.lfilter([1], [1, -pole], s) for s, pole in zip(S.T, np.linspace(-0.4, 0.4, 8))]
    )
    X = S @ A.T * np.where(np.array(kinds) == "mag", 1e-13, 1e-5)
    raw = mne.io.RawArray(X.T, mne.create_info(names, 100, kinds), first_samp=first_samp)
    return raw.filter(1, None, picks="all")


def by_mne(inst, noise_cov=None, allow_ref_meg=False, **options):
    """Everything but the rotation."""
    ica = mne.preprocessing.ICA(
        3, method="infomax", max_iter=0, noise_cov=noise_cov, allow_ref_meg=allow_ref_meg
    )
    return ica.fit(inst, **options)


def assert_same_input(ours, theirs):
    assert (ours.ch_names, ours.n_samples_) == (theirs.ch_names, theirs.n_samples_)
    assert (ours.reject_, ours.current_fit) == (theirs.reject_, theirs.current_fit)
    assert getattr(ours, "drop_inds_", None) == getattr(theirs, "drop_inds_", None)
    assert_allclose(ours.pre_whitener_, theirs.pre_whitener_, rtol=0.01)
    unit = 1 if ours.noise_cov is not None else (ours.pre_whitener_ / theirs.pre_whitener_)[:, 0]
    assert_allclose(ours.pca_mean_ * unit, theirs.pca_mean_, atol=1e-10)  # so the very same samples


SELECTIONS = [
    {},
    {"start": 300, "stop": 50.5, "decim": 3},
    {"reject_by_annotation": False, "picks": "eeg"},
    {"picks": ["1", "7", "0", "5"], "stop": 10**6},
    {"reject": {"eeg": 4e-5, "grad": 1.0}, "flat": {"mag": 1.7e-13}, "tstep": 0.75, "decim": 2, "start": 1.0},
]


@few_of_many
@pytest.mark.parametrize("selection", SELECTIONS)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_same_samples_of_a_raw_as_mne(selection, is_streamed, tmp_path, monkeypatch):
    raw = simulated(first_samp=777)
    raw.info["bads"] = ["1"]
    notes = [
        (-0.0, 1.234, "BAD"),
        (10, 9, "bad_long"),
        (12, 1, "BAD_within"),
        (30, 0, "BAD_"),
        (40, 5, "task"),
    ]
    raw.set_annotations(mne.Annotations(*zip(*notes)))
    if is_streamed:
        raw.save(tmp_path / "x_raw.fif")
        raw = mne.io.read_raw_fif(tmp_path / "x_raw.fif")
        monkeypatch.setattr("fastica_jit.mne.loaded_if_small", lambda rows, budget: rows)
        monkeypatch.setattr("fastica_jit._backends.storage.READ_BYTES", 40_000)
        monkeypatch.setattr("fastica_jit.mne._rows.BLOCK_BYTES", 40_000)
    theirs = by_mne(raw, **selection)
    assert_same_input(fit_ica(raw, 3, **selection), theirs)
    assert raw.preload != is_streamed and bool(getattr(theirs, "drop_inds_", 0)) == ("reject" in selection)


@few_of_many
@pytest.mark.parametrize("preload", [False, True])
def test_the_same_samples_of_epochs_as_mne(preload, monkeypatch):
    monkeypatch.setattr("fastica_jit.mne._rows.BLOCK_BYTES", 40_000)
    raw = simulated()
    events = mne.make_fixed_length_events(raw, duration=1)
    epochs = mne.Epochs(raw, events, tmin=0, tmax=0.99, baseline=None, reject={"eeg": 4e-5}, preload=preload)
    n_events = len(epochs.events)
    ours = fit_ica(epochs, 3, decim=3)
    assert len(epochs.events) == n_events
    assert_same_input(ours, by_mne(epochs, decim=3))
    assert len(epochs) < len(events)


@pytest.mark.parametrize("has_noise_cov", [False, True])
@pytest.mark.parametrize("method", ["fastica", "infomax", "amica", "jade", "sobi"])
def test_each_method_is_handed_over_and_recorded(method, has_noise_cov, tmp_path):
    raw = simulated().set_eeg_reference(projection=True).apply_proj()
    noise_cov = mne.compute_raw_covariance(raw, tmax=20) if has_noise_cov else None
    ica = fit_ica(raw, method=method, noise_cov=noise_cov, random_state=3, max_iter=900)
    assert_same_input(ica, by_mne(raw, noise_cov))
    assert (ica.method, ica.max_iter, ica.n_components, ica.n_components_) == (method, 900, None, 6)
    assert method in ica.result_.method or ica.result_.algorithm == "symmetric"
    X = raw.get_data(ica.ch_names).T
    assert_allclose(ica.get_sources(raw).get_data().T, ica.result_.transform(X), atol=1e-6)
    cleaned = ica.apply(raw.copy(), exclude=[1]).get_data(ica.ch_names).T
    assert_allclose(cleaned / X.std(axis=0), ica.result_.remove(X, 1) / X.std(axis=0), atol=1e-6)

    ica.save(tmp_path / "x-ica.fif")
    saved = mne.preprocessing.read_ica(tmp_path / "x-ica.fif")
    again = fit_ica(
        raw, method=saved.method, fit_params=saved.fit_params, noise_cov=noise_cov, random_state=3
    )
    assert again.fit_params == ica.fit_params
    assert_array_equal(again.unmixing_matrix_, ica.unmixing_matrix_)


def test_mne_gets_the_same_sources_when_a_channel_is_in_another_unit():
    raw = eeglab_raw().apply_function(lambda x: 1e-5 * x, picks=[3])
    ica, X = fit_ica(raw, 10), raw.get_data().T
    assert_allclose(ica.get_sources(raw).get_data().T, ica.result_.transform(X), atol=1e-6)
    cleaned = ica.apply(raw.copy(), exclude=[1]).get_data().T
    assert_allclose(cleaned / X.std(axis=0), ica.result_.remove(X, 1) / X.std(axis=0), atol=1e-6)


@pytest.mark.parametrize("n_components", [None, 3])
def test_a_loud_electrode_is_scaled_like_the_others_of_its_type(n_components):
    """ICLabel ignores `pre_whitener_`, and so gets the fitted sources only then."""
    raw = simulated()
    raw.apply_function(lambda x: x + 1e3 * x.std() * np.random.default_rng(0).laplace(size=len(x)), picks=[2])
    with warnings.catch_warnings(action="ignore"):  # MNE's, of the steep variances
        ica = fit_ica(raw, n_components, picks="eeg")
    X = raw.get_data(ica.ch_names).T
    assert np.ptp(ica.pre_whitener_) == 0
    assert_allclose(ica.get_sources(raw).get_data().T, ica.result_.transform(X), atol=1e-6)
    assert_allclose(ica.apply(raw.copy(), exclude=[1]).get_data(ica.ch_names).T, ica.result_.remove(X, 1))


@pytest.mark.parametrize(
    "options",
    [{}, {"fun": Exp(1.5), "memory": "1 GB"}, *({"method": name} for name in ("infomax", "amica", "sobi"))],
    ids=str,
)
def test_the_ica_can_be_fitted_again(options):
    raw = simulated()
    ica = pickle.loads(pickle.dumps(fit_ica(raw, picks="eeg", stop=3000, **options))).copy()
    ica.exclude, ica.n_components = [1], 4
    assert ica.fit(raw, "eeg", 1000) is ica and isinstance(ica, mne.preprocessing.ICA)
    assert_same_fit(ica.result_, fit_ica(raw, 4, picks="eeg", start=1000, **options).result_, 1e-9)
    assert (ica.n_components_, ica.exclude) == (4, [])


@pytest.mark.parametrize(
    ("method", "fit_params", "ours"),
    [
        ("jamica", None, "amica"),
        ("picard", None, "symmetric logcosh(1.0)"),
        ("picard", {"ortho": False, "extended": True, "fun": "tanh"}, "infomax extended"),
        ("picard", {"ortho": False}, "infomax logistic"),
        ("fastica", {"whiten_solver": "eigh"}, "symmetric logcosh(1.0)"),
    ],
)
def test_mne_s_names_for_the_same_models(method, fit_params, ours):
    assert fit_ica(simulated(), method=method, fit_params=fit_params).result_.method.startswith(ours)


@pytest.mark.parametrize(("rate", "decim", "step"), [(100, 1, 1), (1000, 1, 8), (1000, 4, 2), (1e6, 1, 250)])
def test_sobi_s_lags_follow_the_sampling_rate(rate, decim, step):
    slow = np.sin(np.arange(6000) * np.array([[0.011], [0.037], [0.13]]))
    raw = mne.io.RawArray(1e-5 * np.tri(3) @ slow, mne.create_info(3, rate, "eeg"))
    assert fit_ica(raw, method="sobi", decim=decim).fit_params["lags"] == [step * n for n in range(1, 13)]


def test_a_numpy_share_can_be_saved(tmp_path):
    fit_ica(simulated(), np.float32(0.9)).save(tmp_path / "share-ica.fif")
    assert mne.preprocessing.read_ica(tmp_path / "share-ica.fif").n_components == pytest.approx(0.9)


def test_an_earlier_result_is_a_start_whatever_the_channel_types():
    raw = simulated(kinds=["eeg"] * 4 + ["mag"] * 4)
    earlier = fit_ica(raw).result_
    again = fit_ica(raw, w_init=earlier).result_
    assert again.n_iter <= 2
    assert_same_fit(again, earlier, 1e-3)


def test_nan_is_found_by_channel_and_sample():
    raw = simulated()
    raw[2, 500] = np.nan
    with pytest.raises(ValueError, match='"2" holds NaN or infinity at sample 500'):
        fit_ica(raw, start=100)


def test_settings_in_either_vocabulary():
    raw = simulated()
    theirs = {"algorithm": "parallel", "fun": "logcosh", "fun_args": {"alpha": 1.5}, "max_iter": 77}
    for ica in fit_ica(raw, fit_params=theirs, max_iter=5), fit_ica(raw, fun=LogCosh(1.5), max_iter=77):
        assert ica.result_.fun == LogCosh(1.5) and theirs.items() <= ica.fit_params.items()
    assert fit_ica(raw, method="infomax").fit_params["extended"]
    assert fit_ica(raw, method="infomax", fit_params={"extended": False}).result_.method == "infomax logistic"
    alone = methods.sobi(raw.get_data("eeg").T, lags=[1, 4])
    assert_same_fit(fit_ica(raw, method="sobi", picks="eeg", lags=[1, 4]).result_, alone)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "ica"}, ValueError, "'fastica' or 'infomax'"),
        ({"method": "infomax", "fit_params": {"l_rate": 0.1}}, TypeError, "no option 'l_rate'"),
        ({"fit_params": {"tol": 1e-4}, "tol": 1e-5}, TypeError, "tol is given twice"),
        ({"rng": 1, "random_state": 2}, TypeError, "not both"),
        ({"reject": {"eeg": 1e-9}}, RuntimeError, "No clean segment"),
        ({"reject": {"EEG": 1e-4}}, ValueError, "channel types"),
        ({"flat": {"eeg": np.ptp}}, TypeError, "must be a number"),
        ({"start": 50, "stop": 50}, ValueError, "No samples"),
        ({"decim": 0}, ValueError, "decim"),
        ({"picks": "all"}, ValueError, "Invalid channel type"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        fit_ica(simulated(kinds=["eeg"] * 7 + ["stim"]), **options)


def test_the_same_warnings_as_mne():
    raw = mne.io.RawArray(mixture()[0].T, mne.create_info(6, 100, "eeg"))
    epochs = mne.make_fixed_length_epochs(raw, 2, preload=True).apply_baseline((0, 1))

    def warnings_of(fit, inst, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            fit(inst, start=1, **options)
        return [str(each.message) for each in caught]

    for inst, count in (raw, 1), (epochs, 3):
        ours = warnings_of(fit_ica, inst, verbose="warning")
        assert ours == warnings_of(by_mne, inst, verbose="warning") and len(ours) == count
        assert not warnings_of(fit_ica, inst, verbose="error")
    steep = mne.io.RawArray(mixture(condition=1e4)[0].T, raw.info).filter(1, None)
    assert "unstable" in warnings_of(fit_ica, steep, n_components=6, verbose="warning")[0]


@pytest.mark.parametrize("allow_ref_meg", [False, True])
def test_reference_sensors_are_picked_as_in_mne(allow_ref_meg):
    raw = simulated(kinds=["mag"] * 6 + ["ref_meg"] * 2)
    for picks in None, "meg", "data":
        options = {"picks": picks, "allow_ref_meg": allow_ref_meg}
        assert_same_input(fit_ica(raw, **options), by_mne(raw, **options))


@pytest.mark.parametrize("name", ["A:{}", "电极{}"])
def test_names_and_dates_that_a_fif_file_refuses(name):
    raw = simulated([name.format(i) for i in range(8)], ["eeg"] * 8)
    raw.set_meas_date(datetime.datetime(1900, 1, 1, tzinfo=datetime.UTC))
    assert_allclose(fit_ica(raw).apply(raw.copy()).get_data(), raw.get_data(), atol=1e-15)


def test_listed_rows_are_samples_of_the_raw():
    raw = simulated(kinds=["eeg"] * 8).set_annotations(mne.Annotations(10, 5, "BAD"))
    raw[2, 3100] = 1.0
    result = fit_ica(raw, method="amica", start=100, decim=2, n_rejections=1).result_
    assert result.outliers.tolist() == [3100]
    likelihoods = result.log_likelihood(raw.get_data().T)
    assert len(result.rejected) and likelihoods[result.rejected].max() < np.quantile(likelihoods, 0.1)


def test_a_raw_on_disk_is_read_within_memory_and_keeps_its_rank(tmp_path):
    simulated(kinds=["eeg"] * 8, n=600_000).set_eeg_reference().save(tmp_path / "long_raw.fif")
    raw = mne.io.read_raw_fif(tmp_path / "long_raw.fif")
    options = {"reject": {"eeg": 6e-5}}
    loaded = fit_ica(raw, **options)
    tracemalloc.start()
    try:
        streamed = fit_ica(raw, memory="12 MB", **options)
        assert tracemalloc.get_traced_memory()[1] < 12e6
    finally:
        tracemalloc.stop()
    assert streamed.n_components_ == 7 and not raw.preload
    assert_same_fit(streamed.result_, loaded.result_, 1e-2)


def test_iclabel_accepts_infomax_and_finds_the_blinks():
    from mne_icalabel import label_components

    raw = eegbci_for_iclabel()
    ica = fit_ica(raw, method="infomax")
    with warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("always")
        labelled = label_components(raw, ica, method="iclabel")
    objections = [str(each.message) for each in caught if each.category is RuntimeWarning]
    assert all("between 1 and 100 Hz" in text for text in objections)  # the recording ends at 80 Hz
    forehead = raw.get_data(["Fp1", "Fp2"]).mean(axis=0)
    blink = np.abs(np.corrcoef(forehead, ica.get_sources(raw).get_data())[0, 1:]).argmax()
    assert labelled["labels"][blink] == "eye blink" and labelled["y_pred_proba"][blink] > 0.9
    assert labelled["labels"].count("brain") >= 8
