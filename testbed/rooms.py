"""Recorded voices in simulated rooms and in a measured one, and how well they have been separated."""

import fast_bss_eval
import numpy as np
import pyroomacoustics
from scipy import signal
from scipy.io import wavfile

from .recordings import data_path

RATE, LENGTH = 16_000, 120_000
SIZE, ARRAY_CENTRE, SPACING = [6, 5, 3], np.array([3, 2.3, 1.4]), 0.08
"""In metres."""


def speech(speaker, *sentences):
    paths = [data_path(f"speech/cmu_arctic_us_{speaker}_a000{number}.wav") for number in sentences]
    return np.concatenate([wavfile.read(path)[1] for path in paths])[:LENGTH].astype(float)


def voices(count):
    """There are two speakers, so the third voice is the first one's backwards."""
    return [speech("aew", 1, 2), speech("axb", 4, 5, 6), speech("aew", 3, 2, 1)[::-1]][:count]


def melodies(count, seed):
    """Plucked notes with overtones and vibrato. Each instrument has six."""
    rng, found = np.random.default_rng(seed), []
    for lowest in (196, 262, 130)[:count]:
        pitches, dullness = lowest * 2 ** (rng.choice(14, 6, replace=False) / 12), rng.uniform(0.8, 1.6)
        notes = []
        for length in rng.choice([4000, 6000, 8000, 12_000], LENGTH // 4000):
            t, pitch = np.arange(length) / RATE, rng.choice(pitches)
            orders = np.arange(1, 7000 // pitch)
            tone = (
                np.sin(np.outer(2 * np.pi * t + 0.002 * np.sin(30 * t), pitch * orders)) @ orders**-dullness
            )
            envelope = np.exp(-1.5 * t / t[-1]) * np.minimum(1, 200 * np.minimum(t, t[-1] - t))
            notes.append(envelope * (tone + 0.02 * rng.standard_normal(length)))
        found.append(np.concatenate(notes)[:LENGTH])
    return found


def record(sounds, n_microphones, reverberation, seed):
    """What a row of microphones hears, and what the first one would hear of each sound alone."""
    absorption, n_reflections = pyroomacoustics.inverse_sabine(reverberation, SIZE)
    walls = pyroomacoustics.Material(absorption)
    room = pyroomacoustics.ShoeBox(SIZE, fs=RATE, materials=walls, max_order=n_reflections)
    rng = np.random.default_rng(seed)
    bearings = np.linspace(0.4, 2.3, len(sounds)) + rng.uniform(0, 0.4, len(sounds))
    for sound, bearing in zip(sounds, bearings):
        direction = np.array([np.cos(bearing), np.sin(bearing), 0.05])
        room.add_source(ARRAY_CENTRE + rng.uniform(1, 1.8) * direction, signal=sound / sound.std())
    places = np.tile(ARRAY_CENTRE, (n_microphones, 1))
    places[:, 0] += SPACING * (np.arange(n_microphones) - (n_microphones - 1) / 2)
    room.add_microphone_array(places.T)
    heard = room.simulate(return_premix=True)[..., :LENGTH].T
    return heard.sum(axis=2), heard[:, 0]


def office(sounds, bearings):
    """The same at the ears of a dummy head in a measured office. Bearings are -90, -85, ... 90 degrees."""
    with np.load(data_path("rooms/surrey_office.npz")) as measured:
        responses = measured["responses"][[measured["degrees"].tolist().index(each) for each in bearings]]
    alone = np.array([sound / sound.std() for sound in sounds])
    heard = signal.fftconvolve(alone[:, None], responses, axes=2)[..., :LENGTH].T
    X = heard.sum(axis=2)
    return X + 0.001 * X.std() * np.random.default_rng(0).standard_normal(X.shape), heard[:, 0]


def gain(X, alone, separated):
    """In dB: how much higher the signal-to-distortion ratio is than at the first microphone."""
    unseparated = np.mean([fast_bss_eval.sdr(sound[None], X.T[:1]) for sound in alone.T])
    return fast_bss_eval.sdr(alone.T, separated.T.astype(float)).mean() - unseparated
