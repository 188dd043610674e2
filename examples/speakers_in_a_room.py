"""Separate the speakers in a recording from a room.

    python examples/speakers_in_a_room.py [recording.wav] [--speakers COUNT] [--output FOLDER]

The recording has a channel for each microphone. Without one, two voices in a room are simulated.
"""

import argparse
import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import signal
from scipy.io import wavfile

from fastica_jit.audio import separate

ROOM, SPEED_OF_SOUND, REFLECTED = np.array([6.0, 5.0, 3.0]), 343.0, 0.7
VOWELS = [(730, 1090, 2440), (270, 2290, 3010), (300, 870, 2240), (530, 1840, 2480), (570, 840, 2410)]
"""The resonances of five, in Hz (Peterson and Barney, 1952)."""
SECONDS_SHOWN = 10


def babble(pitch: float, rate: int, n: int, rng: np.random.Generator) -> np.ndarray:
    """Syllables: a breathy buzz that glides in pitch, through the resonances of a vowel."""
    syllables = []
    while sum(map(len, syllables)) < n:
        length = int(rate * rng.uniform(0.15, 0.4))
        cycles = np.cumsum(pitch * np.linspace(*rng.uniform(0.8, 1.25, 2), length)) / rate
        buzz = signal.sawtooth(2 * np.pi * cycles) + 0.1 * rng.standard_normal(length)
        vowel = sum(signal.lfilter(*signal.iirpeak(peak, 6, rate), buzz) for peak in rng.choice(VOWELS))
        syllables += [vowel * signal.windows.hann(length), np.zeros(int(rate * rng.exponential(0.12)))]
    return np.concatenate(syllables)[:n]


def echoes(speaker: np.ndarray, microphone: np.ndarray, rate: int) -> np.ndarray:
    """The room's response, from the speaker's mirror images in the walls (Allen and Berkley, 1979)."""
    bounces = np.array(list(itertools.product(range(-12, 13), repeat=3)))
    images = bounces * ROOM + np.where(bounces % 2, ROOM - speaker, speaker)
    distances = np.linalg.norm(images - microphone, axis=1)
    delays = np.rint(distances / SPEED_OF_SOUND * rate).astype(int)
    return np.bincount(delays, (-REFLECTED) ** np.abs(bounces).sum(axis=1) / distances)


def simulate(rate: int = 16_000, seconds: int = 10) -> tuple[int, np.ndarray]:
    """What each of two microphones hears of each of two voices: (voices, samples, microphones)."""
    rng, n = np.random.default_rng(0), rate * seconds
    speakers, microphones = np.array([[4.1, 3.0, 1.5], [2.1, 3.3, 1.4]]), [[2.95, 2.3, 1.4], [3.05, 2.3, 1.4]]
    heard = np.empty((2, n, 2))
    for own, speaker, pitch in zip(heard, speakers, (110, 210)):
        voice = babble(pitch, rate, n, rng)
        own.T[:] = [signal.fftconvolve(voice, echoes(speaker, np.array(at), rate))[:n] for at in microphones]
    return rate, (0.4 * heard / np.abs(heard).max()).astype(np.float32)


def full_scale(samples: np.ndarray) -> np.ndarray:
    """Any WAV file's samples as float32, between -1 and 1."""
    if samples.dtype.kind == "f":
        return samples.astype(np.float32)
    limits = np.iinfo(samples.dtype)
    half = (limits.max - limits.min + 1) / 2
    return (samples.astype(np.float32) - (limits.min + half)) / half


def draw(sounds: dict[str, np.ndarray], rate: int, path: Path) -> None:
    size = 10, 0.6 + 1.8 * len(sounds)
    figure, axes = plt.subplots(len(sounds), figsize=size, sharex=True, sharey=True, layout="constrained")
    transform = signal.ShortTimeFFT.from_window("hann", rate, rate // 25, rate // 33)
    powers = [transform.spectrogram(sound[: SECONDS_SHOWN * rate]) + 1e-20 for sound in sounds.values()]
    extent = transform.extent(min(len(next(iter(sounds.values()))), SECONDS_SHOWN * rate))
    for ax, title, power in zip(axes, sounds, powers):
        level = 10 * np.log10(power / np.quantile(powers[0], 0.999))
        image = ax.imshow(level, origin="lower", aspect="auto", extent=extent, vmin=-45, vmax=0, cmap="magma")
        ax.set(title=title, ylabel="Hz", ylim=(0, min(4000, rate / 2)))
    axes[-1].set_xlabel("time (s)")
    figure.colorbar(image, ax=axes, label="dB", aspect=40)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Separate the speakers in a recording from a room.")
    parser.add_argument("recording", nargs="?", type=Path, help="a WAV file with several channels")
    parser.add_argument("--speakers", type=int, help="by default, one for each channel")
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    try:
        if arguments.recording:
            rate, samples = wavfile.read(arguments.recording)
            if samples.ndim == 1:
                raise ValueError(
                    f"{arguments.recording} has one channel, but each speaker needs a microphone"
                )
            microphones = full_scale(samples)
        else:
            rate, heard = simulate()
            microphones = heard.sum(axis=0)
        speakers = separate(microphones, arguments.speakers, rate=rate).T
    except (OSError, ValueError) as error:
        parser.error(str(error))

    sounds = {f"speaker_{number}": sound for number, sound in enumerate(speakers, 1)}
    files = sounds if arguments.recording else sounds | {"room": microphones}
    paths = [arguments.output / f"{name}.wav" for name in files]
    if arguments.recording and any(path.exists() and path.samefile(arguments.recording) for path in paths):
        parser.error("the results would overwrite the recording: choose another --output")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for path, sound in zip(paths, files.values()):
        wavfile.write(path, rate, sound)
    titled = {name.replace("_", " "): sound for name, sound in sounds.items()}
    draw({"first microphone": microphones[:, 0]} | titled, rate, arguments.output / "speakers_in_a_room.png")
    print(f"Wrote {', '.join(path.name for path in paths)} and speakers_in_a_room.png to {arguments.output}")
    if not arguments.recording:
        worst = np.corrcoef(heard[..., 0], speakers)[:2, 2:].max(axis=1).min()
        print(f"Lowest correlation of a voice with its estimate: {worst:.3f}")


if __name__ == "__main__":
    main()
