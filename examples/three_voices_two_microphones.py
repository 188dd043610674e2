"""Separate three voices from two channels. Speech is sparse in the time-frequency domain.

python examples/three_voices_two_microphones.py a.wav b.wav c.wav [--output FOLDER]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from cocktail_party import read
from scipy.io import wavfile
from scipy.signal import ShortTimeFFT

from fastica_jit.methods import overcomplete_ica

BEARINGS = np.radians([10, 50, 85])


def main() -> None:
    parser = argparse.ArgumentParser(description="Separate three voices from two channels.")
    parser.add_argument("files", nargs=3, type=Path, help="WAV files of speech")
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    rate, sounds = read(arguments.files)
    sources = (sounds - sounds.mean(axis=0)) / sounds.std(axis=0)
    mixing = np.array([np.cos(BEARINGS), np.sin(BEARINGS)])

    # The mixing is real, so the real and imaginary part of each coefficient are two samples.
    transform = ShortTimeFFT.from_window("hann", rate, 1024, 512)
    spectra = transform.stft(mixing @ sources.T)
    X = np.ascontiguousarray(spectra).view(np.float64).reshape(2, -1).T
    result = overcomplete_ica(X, 3)
    parts = np.ascontiguousarray(result.transform(X).T).view(np.complex128).reshape(3, *spectra.shape[1:])
    separated = transform.istft(parts, k1=len(sources))

    cosines = np.abs(mixing.T @ result.mixing) / np.linalg.norm(result.mixing, axis=0)
    correlations = np.abs(np.corrcoef(sources.T, separated)[:3, 3:])
    print(f"Mixing columns: lowest cosine {cosines.max(axis=1).min():.4f}")
    print(f"Sounds: lowest correlation {correlations.max(axis=1).min():.3f}")

    arguments.output.mkdir(parents=True, exist_ok=True)
    for number, sound in enumerate(separated, start=1):
        wavfile.write(
            arguments.output / f"voice_{number}.wav",
            rate,
            (sound * 30_000 / np.abs(sound).max()).astype(np.int16),
        )
    figure, axes = plt.subplots(1, 2, figsize=(9, 5), layout="constrained")
    for ax, points, title in zip(
        axes, (sources @ mixing.T, X), ("In time", "In time and frequency, with the columns found")
    ):
        reach = np.quantile(np.abs(points), 0.998)
        ax.plot(*points.T, ".", color="#1f4e79", markersize=1, alpha=0.4)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1, xticks=[], yticks=[])
        ax.set(title=title, xlabel="microphone 1", ylabel="microphone 2")
    for column in result.mixing.T:
        axes[1].axline((0, 0), column, color="#d1495b", linewidth=0.8)
    figure.savefig(arguments.output / "three_voices_two_microphones.png", dpi=80)


if __name__ == "__main__":
    main()
