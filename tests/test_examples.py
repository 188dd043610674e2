import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from testbed.mixtures import recovery
from testbed.recordings import data_path, hdemg

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), "--output", str(tmp_path)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        return capsys.readouterr().out

    return run


def test_cocktail_party_of_its_own_making(run):
    assert "ICA: 0.00" in run("cocktail_party")


def test_cocktail_party_of_speech(run, tmp_path):
    files = [data_path(f"speech/cmu_arctic_us_{name}.wav") for name in ("aew_a0001", "axb_a0006")]
    run("cocktail_party", *files)
    separated = np.column_stack([wavfile.read(tmp_path / f"separated_{i}.wav")[1] for i in (1, 2)])
    assert (
        recovery(np.column_stack([wavfile.read(file)[1][: len(separated)] for file in files]), separated)
        > 0.99
    )


def test_speakers_in_a_simulated_room_and_from_its_file(run, tmp_path):
    assert float(run("speakers_in_a_room").split()[-1]) > 0.95
    expected = wavfile.read(tmp_path / "speaker_1.wav")[1]
    rate, room = wavfile.read(tmp_path / "room.wav")
    wavfile.write(tmp_path / "whole_numbers.wav", rate, (room * 2**15).astype(np.int16))
    run("speakers_in_a_room", tmp_path / "whole_numbers.wav")
    np.testing.assert_allclose(wavfile.read(tmp_path / "speaker_1.wav")[1], expected, atol=0.01)


def test_word_axes(run):
    data_path("")  # real data is not fetched unasked
    assert (
        sum(
            {"disease", "diseases"} <= set(line.replace(",", "").split())
            for line in run("word_axes").splitlines()
        )
        == 1
    )


def test_simulated_gene_modules(run):
    assert "8 stable modules among 8 components" in run("gene_modules")


def test_gene_modules_of_leukaemia(run, tmp_path):
    with np.load(data_path("genes/golub.npz")) as stored:
        pd.DataFrame(np.log(np.maximum(stored["X"].T, 20)), stored["genes"]).to_csv(tmp_path / "golub.csv")
    assert "M27891_at" in run(
        "gene_modules", tmp_path / "golub.csv", "--counts", 4, 6, 8
    )  # cystatin C marks AML


def test_simulated_motor_units(run):
    agreements = np.array(run("motor_units").splitlines()[-2].split(":")[1].split(), float)
    assert np.count_nonzero(agreements > 0.95) >= 9


def test_real_motor_units_are_each_found_once(run, tmp_path):
    emg, known = hdemg()
    np.save(tmp_path / "emg.npy", emg)
    run("motor_units", tmp_path / "emg.npy")
    found = [unit["sample"].to_numpy() for _, unit in pd.read_csv(tmp_path / "firings.csv").groupby("unit")]
    agreement = runpy.run_path(str(EXAMPLES / "motor_units.py"))["agreement"]
    second, best = np.sort([[agreement(train, unit, 60) for unit in found] for train in known]).T[-2:]
    assert best[0] > 0.65 and best[1:].min() > 0.85 and second.max() < 0.3


def test_simulated_blinks(run):
    assert "Blinks: [0]" in run("eeg_blinks")


def test_real_blinks(run):
    assert "correlations [0.9" in run("eeg_blinks", data_path("eeglab/eeglab_data.set"))


def test_sliding_windows(run):
    one_fit, stream = (float(line.split()[-1]) for line in run("sliding_windows").splitlines())
    assert stream > 0.99 > one_fit


def test_image_patches(run):
    assert "64 components of 144 columns" in run("image_patches")


def test_three_voices_from_two_microphones(run):
    files = [
        data_path(f"speech/cmu_arctic_us_{name}.wav") for name in ("aew_a0001", "axb_a0004", "aew_a0003")
    ]
    cosine, correlation = (
        float(line.split()[-1]) for line in run("three_voices_two_microphones", *files).splitlines()
    )
    assert cosine > 0.99 and correlation > 0.85
