"""Mix some sounds without delays or echoes, and separate them again. For a room, see speakers_in_a_room.py.

python examples/cocktail_party.py [first.wav second.wav ...] [--output FOLDER]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.io import wavfile

from fastica_jit import amari_distance, fastica


def synthesize(rate: int = 16_000, seconds: int = 3) -> tuple[int, np.ndarray]:
    """A plucked melody, a siren and a drum."""
    t = np.arange(rate * seconds) / rate
    pitch = np.array([262, 330, 392, 523, 392, 330])[(2 * t).astype(int) % 6]
    melody = np.sin(2 * np.pi * pitch * t) * np.exp(-6 * (t % 0.5))
    siren = np.sin(2 * np.pi * 700 * t + 150 * np.sin(2 * np.pi * t)) * (1.2 + np.sin(2 * np.pi * t / 1.5))
    drum = np.random.default_rng(0).standard_normal(len(t)) * np.exp(-25 * ((t + 0.1) % 0.375))
    return rate, np.column_stack([melody, siren, drum])


def read(paths: list[Path]) -> tuple[int, np.ndarray]:
    """One mono column per file, cut to the shortest."""
    rates, clips = zip(*map(wavfile.read, paths))
    if len(paths) < 2 or len(set(rates)) > 1:
        raise ValueError(f"give two or more files with the same sampling rate (found {rates})")
    length = min(map(len, clips))
    sounds = np.column_stack([clip[:length].reshape(length, -1).mean(axis=1) for clip in clips])
    if not sounds.std(axis=0).all():
        raise ValueError(f"{paths[sounds.std(axis=0).argmin()]} is silent")
    return rates[0], sounds


def draw(stages: dict[str, np.ndarray], rate: int, path: Path) -> None:
    n, k = stages["Sources"].shape
    figure, grid = plt.subplots(k, 4, figsize=(12, 1 + 1.1 * k), sharex=True, layout="constrained")
    for column, (title, signals), color in zip(
        grid.T, stages.items(), ["#1f4e79", "gray", "gray", "#d1495b"]
    ):
        for ax, signal in zip(column, signals.T):
            ax.plot(np.arange(n) / rate, signal, color=color, linewidth=0.3)
            ax.set_yticks([])
        column[0].set_title(title)
        column[-1].set_xlabel("time (s)")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Mix some sounds, and separate them again.")
    parser.add_argument("files", nargs="*", type=Path, help="WAV files; by default, three synthetic sounds")
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    try:
        rate, sounds = read(arguments.files) if arguments.files else synthesize()
    except (OSError, ValueError) as error:
        parser.error(str(error))
    sources, k = (sounds - sounds.mean(axis=0)) / sounds.std(axis=0), sounds.shape[1]
    targets = [arguments.output / f"separated_{number + 1}.wav" for number in range(k)]
    if {path.resolve() for path in targets} & {path.resolve() for path in arguments.files}:
        parser.error("the results would overwrite an input: choose another --output")

    mixing = np.random.default_rng(1).uniform(0.5, 1, (k, k)) + 0.5 * np.eye(k)
    microphones = sources @ mixing.T
    result = fastica(microphones, k)

    # ICA cannot know the sources' order or sign. Here the truth is known, so the picture follows it.
    gain = result.unmixing @ mixing
    order = np.abs(gain).argmax(axis=0)
    separated = result.transform(microphones)[:, order] * np.sign(gain[order, range(k)])
    print(result)
    print(f"Amari error, PCA: {amari_distance(result.whitening.matrix, mixing):.4f}")
    print(f"Amari error, ICA: {amari_distance(result.unmixing, mixing):.4f} (0 is perfect)")

    arguments.output.mkdir(parents=True, exist_ok=True)
    for path, sound in zip(targets, separated.T):
        wavfile.write(path, rate, (sound * 30_000 / np.abs(sound).max()).astype(np.int16))
    principal = result.whitening.transform(microphones)
    stages = {"Sources": sources, "Mixtures": microphones, "PCA": principal, "ICA": separated}
    draw(stages, rate, arguments.output / "cocktail_party.png")
    print(f"Wrote {k} WAV files and cocktail_party.png to {arguments.output}")


if __name__ == "__main__":
    main()
