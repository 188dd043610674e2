"""Measure the tables of docs/audio.md. Needs FASTICA_JIT_DATA."""

import functools
import itertools
import warnings

import numpy as np
from pyroomacoustics import bss, hann
from pyroomacoustics.transform import stft

from fastica_jit import fastica
from fastica_jit.audio import separate
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from fastica_jit.methods import iva
from testbed import rooms

from . import report
from .report import table

FRAME, HOP = 4096, 1024
SET_UPS = (2, 2), (2, 3), (2, 4), (3, 3), (3, 4)
REVERBERATIONS = 0.2, 0.25, 0.3, 0.35
N_PAIRS, LEAST_ANGLE, BEHIND = 40, 25, 2.0
FIRST_SEED = 1000
"""The defaults were chosen on lower ones."""


def by_pyroomacoustics(method, X, k, **options):
    np.random.seed(0)  # noqa: NPY002  its low-rank models draw from the global generator
    window = hann(FRAME)
    heard = X[:, :k] if method is bss.ilrma else X  # which takes no spare microphones
    spectra = stft.analysis(np.pad(heard, ((0, FRAME), (0, 0))), FRAME, HOP, win=window)
    separated = method(spectra, n_src=k, **options)
    waves = stft.synthesis(separated, FRAME, HOP, win=stft.compute_synthesis_window(window, HOP))
    return waves[FRAME - HOP :][: len(X)]


def theirs(method, **options):
    return functools.partial(by_pyroomacoustics, method, **options)


AUXIVA, ILRMA = "`separate`", '`separate(method="ilrma")`'
GAUSSIAN = "the same, Gaussian model"
CONTESTANTS = {
    AUXIVA: (functools.partial(separate, rate=rooms.RATE), None),
    ILRMA: (functools.partial(separate, rate=rooms.RATE, method="ilrma"), None),
    "`fastica`, which assumes no delays": (lambda X, k: fastica(X, k).transform(X), None),
    "pyroomacoustics' AuxIVA": (theirs(bss.auxiva), AUXIVA),
    "the same, 30 iterations": (theirs(bss.auxiva, n_iter=30), AUXIVA),
    GAUSSIAN: (theirs(bss.auxiva, n_iter=30, model="gauss"), AUXIVA),
    "pyroomacoustics' ILRMA": (theirs(bss.ilrma), ILRMA),
    "pyroomacoustics' FastMNMF2": (theirs(bss.fastmnmf2), AUXIVA),
}


def measured(separator, recordings):
    """The time and the gain for each."""
    found = []
    for X, alone in recordings:
        took, separated = seconds(functools.partial(separator, X, alone.shape[1]), budget=0.3, most=3)
        found.append((took, rooms.gain(X, alone, separated)))
    return np.transpose(found)


def audio():
    cases = enumerate(itertools.product(SET_UPS, REVERBERATIONS), FIRST_SEED)
    speech = [
        rooms.record(rooms.voices(k), p, reverberation, seed) for seed, ((k, p), reverberation) in cases
    ]
    music = [
        rooms.record(rooms.melodies(2, seed), 2, 0.25, seed) for seed in range(FIRST_SEED, FIRST_SEED + 8)
    ]
    times, rows = {}, []
    for name, (separator, rival) in CONTESTANTS.items():
        separator(speech[0][0], 2)
        times[name], gains = measured(separator, speech)
        leads = times[name] / times[rival or name]
        lead = f"{ratio(np.exp(np.log(leads).mean()))} (least {ratio(leads.min())})" if rival else ""
        on_music = measured(separator, music)[1].mean()
        speech_cells = f"{gains.mean():.1f} dB", f"{gains.min():.1f} dB", duration(times[name].mean())
        rows.append([name, *speech_cells, lead, f"{on_music:.1f} dB"])
    return table(["Method", "Speech: mean gain", "worst", "time", "our speed-up", "Music: mean gain"], rows)


def audio_office():
    pairs = [(a, b) for a, b in itertools.permutations(range(-90, 91, 5), 2) if abs(a - b) >= LEAST_ANGLE]
    drawn = np.random.default_rng(FIRST_SEED).choice(pairs, N_PAIRS, replace=False)
    recordings = [rooms.office(rooms.voices(2), pair) for pair in drawn]
    names = AUXIVA, ILRMA, "pyroomacoustics' AuxIVA", GAUSSIAN, "pyroomacoustics' ILRMA"
    gains = {name: measured(CONTESTANTS[name][0], recordings)[1] for name in names}
    rows = [
        [name, f"{own.mean():.1f} dB", f"{own.min():.1f} dB", np.sum(own < gains[GAUSSIAN] - BEHIND)]
        for name, own in gains.items()
    ]
    return table(
        ["Method", "Office: mean gain", "worst", f"pairs over {BEHIND:g} dB behind the Gaussian model"], rows
    )


def audio_hour():
    X = rooms.record(rooms.voices(2), 2, 0.3, FIRST_SEED)[0]
    hour = np.tile((1000 * X).astype(np.int16), (3600 * rooms.RATE // len(X), 1))
    took, _ = seconds(functools.partial(separate, hour, rate=rooms.RATE), most=2)
    return f"An hour of stereo at 16 kHz takes {duration(took)}."


def iva_long():
    rng = np.random.default_rng(FIRST_SEED)
    loudness = rng.exponential(size=(500_000, 9)) ** 0.5
    X = (rng.standard_normal((4, 500_000, 9)) * loudness) @ rng.standard_normal((4, 9, 9))
    iva(X[:, :5000])
    took, _ = seconds(functools.partial(iva, X), most=2)
    return f"Four mixtures of 500,000 x 9 take {duration(took)}."


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    report.main([audio, audio_office, audio_hour, iva_long], __doc__)
