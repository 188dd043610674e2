"""Remove eye blinks from EEG.

    python examples/eeg_blinks.py [recording] [--reference ABOVE BELOW] [--output FOLDER]

The recording is any file that MNE reads; without one, the EEG is simulated.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import signal

from fastica_jit import analysis, fastica, plot


def simulate(rate: float = 128.0, n: int = 30_000, channels: int = 16) -> tuple[float, np.ndarray]:
    """Rhythms that wax and wane, and blinks that are strongest in the first channels."""
    rng = np.random.default_rng(0)
    loudness = np.exp(signal.resample(rng.standard_normal((n // 200, channels - 1)), n) / 2)
    rhythms = loudness * signal.lfilter([1], [1, -1.6, 0.85], rng.standard_normal(loudness.shape), axis=0)
    blinks = np.convolve(rng.random(n) < 0.3 / rate, signal.windows.hann(40), "same")
    eyes = np.r_[1, -0.6, np.geomspace(0.6, 0.02, channels - 2)]
    return rate, rhythms @ rng.standard_normal((channels - 1, channels)) + 400 * np.outer(blinks, eyes)


def read(path: Path) -> tuple[float, np.ndarray]:
    import mne

    raw = mne.io.read_raw(path, preload=True, verbose="error").pick(["eeg", "eog"])
    return raw.info["sfreq"], raw.filter(1, None, picks="all", verbose="error").get_data().T


def main() -> None:
    parser = argparse.ArgumentParser(description="Remove eye blinks from EEG.")
    parser.add_argument("recording", nargs="?", type=Path)
    parser.add_argument(
        "--reference", nargs=2, type=int, default=[0, 1], help="channels above and below an eye"
    )
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    rate, X = read(arguments.recording) if arguments.recording else simulate()

    result = fastica(X)
    above, below = arguments.reference
    blinks = analysis.correlate(result, X, X[:, above] - X[:, below])
    print(result)
    print(f"Blinks: {blinks.components}, correlations {blinks.scores[blinks.components].round(2)}")
    if not len(blinks.components):
        return

    figure, (top, bottom) = plt.subplots(2, figsize=(10, 7), height_ratios=[1, 2.5], layout="constrained")
    plot.scores(blinks, ax=top)
    plot.overlay(result, X[: int(30 * rate)], blinks.components, sfreq=rate, ax=bottom)
    bottom.set_ylabel("channel")
    arguments.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(arguments.output / "eeg_blinks.png", dpi=90)
    np.save(arguments.output / "cleaned.npy", result.remove(X, blinks.components))
    print(f"Wrote cleaned.npy and eeg_blinks.png to {arguments.output}")


if __name__ == "__main__":
    main()
