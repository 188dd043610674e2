"""The firings of motor units, from high-density surface EMG (after Negro and others, 2016).

    python examples/motor_units.py [recording.npy] [--rate 2048] [--output FOLDER]

The recording has a row for each sample, and a column for each electrode. Without one, it is simulated.

A unit's action potential lasts many samples. So each channel is put beside delayed copies of itself, which
makes the mixture instantaneous. The sources are then trains of spikes: sparse, skewed, and few among the
hundreds of dimensions.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import butter, find_peaks, sosfiltfilt

from fastica_jit import fastica

BAND = 20, 500
"""In hertz."""
N_COLUMNS, MOST_DELAYS = 1000, 16
ROUNDING = 1e-10
"""The share of the largest variance below which float32 cannot whiten a direction."""
N_STARTS, N_STEPS = 128, 15
REFRACTORY, LONGEST_DELAY = 0.01, 0.03
"""In seconds: between two firings of a unit, and between two sources that show the same firing."""
MOST_REFITS = 8
LEAST_SILHOUETTE, FEWEST_FIRINGS = 0.96, 20
SAME_UNIT = 0.3
"""The share of their firings that two trains must have in common."""


class Unit(NamedTuple):
    firings: np.ndarray
    silhouette: float
    """How clearly the firings stand out from the other peaks, up to 1."""

    @property
    def unevenness(self) -> float:
        intervals = np.diff(self.firings)
        return intervals.std() / intervals.mean() if len(intervals) > 1 else np.inf


def decompose(emg: np.ndarray, rate: float) -> list[Unit]:
    """From filtered samples to the distinct units, the clearest first."""
    n_delays = min(-(-N_COLUMNS // emg.shape[1]), MOST_DELAYS)
    white = whitened(extended(emg, n_delays))
    gap = round(REFRACTORY * rate)

    # Where the signal is strongest, some unit fires. So those rows make good starts.
    peaks, heights = find_peaks(np.vecdot(white, white), height=0, distance=gap)
    starts = white[peaks[np.argsort(-heights["peak_heights"])[: min(N_STARTS, white.shape[1])]]]
    result = fastica(
        white,
        len(starts),
        whiten=False,
        fun="skew",
        sign="skew",
        w_init=starts,
        callback=lambda step: step.n_iter >= N_STEPS,
    )
    units = refitted([unit_in(source, gap) for source in result.transform(white).T], white, gap)
    return distinct(units, round(LONGEST_DELAY * rate))


def extended(emg: np.ndarray, n_delays: int) -> np.ndarray:
    padded = np.pad(emg, [(n_delays - 1, 0), (0, 0)])
    return np.lib.stride_tricks.sliding_window_view(padded, n_delays, axis=0).reshape(len(emg), -1)


def whitened(X: np.ndarray) -> np.ndarray:
    """The weaker half of the principal directions is noise. Those above its mean variance are kept."""
    variances, directions = np.linalg.eigh(X.T @ X / len(X))  # filtered data has no mean
    is_kept = variances >= max(variances[: len(variances) // 2].mean(), ROUNDING * variances[-1])
    return X.astype(np.float32) @ (directions[:, is_kept] / np.sqrt(variances[is_kept])).astype(np.float32)


def unit_in(source: np.ndarray, gap: int) -> Unit:
    """Its firings are the peaks that are nearer to the high group than to the low."""
    peaks, found = find_peaks(source, height=0, distance=gap)
    heights = found["peak_heights"].astype(float)
    is_high = in_upper_group(heights**2)  # squares keep the many peaks of noise together
    high, low = heights[is_high].mean(), heights[~is_high].mean()
    within, between = (np.sum((heights[is_high] - centre) ** 2) for centre in (high, low))
    return Unit(peaks[heights > (high + low) / 2], 1 - within / between)


def in_upper_group(values: np.ndarray) -> np.ndarray:
    """Of the two that leave the least variance within them."""
    rising = np.sort(values)
    n_below = np.arange(1, len(rising))
    n_above, sums_below = n_below[::-1], rising.cumsum()[:-1]
    distances = (rising.sum() - sums_below) / n_above - sums_below / n_below
    return values > rising[np.argmax(n_below * n_above * distances**2)]


def refitted(units: list[Unit], white: np.ndarray, gap: int) -> list[Unit]:
    """A unit's best filter is the mean row at its firings. That is repeated while they get more even."""
    improving = list(range(len(units)))
    for _ in range(MOST_REFITS):
        filters = np.array([white[units[place].firings].mean(axis=0) for place in improving])
        trials = {place: unit_in(source, gap) for place, source in zip(improving, filters @ white.T)}
        improving = [place for place in improving if trials[place].unevenness < units[place].unevenness]
        units = [trials[place] if place in improving else unit for place, unit in enumerate(units)]
        if not improving:
            break
    return units


def distinct(units: list[Unit], longest_delay: int) -> list[Unit]:
    """Each unit is found at several delays. Its clearest train is kept."""
    kept: list[Unit] = []
    for unit in sorted(units, key=lambda unit: -unit.silhouette):
        is_clear = unit.silhouette >= LEAST_SILHOUETTE and len(unit.firings) >= FEWEST_FIRINGS
        if is_clear and all(
            agreement(unit.firings, each.firings, longest_delay) < SAME_UNIT for each in kept
        ):
            kept.append(unit)
    return kept


def agreement(firings: np.ndarray, others: np.ndarray, longest_delay: int) -> float:
    """The firings that both have, to within a sample and at the best delay, over those that either has."""
    delays = np.subtract.outer(firings, others).ravel()
    counts = np.bincount(delays[np.abs(delays) <= longest_delay] + longest_delay, minlength=3)
    n_common = (counts[:-2] + counts[1:-1] + counts[2:]).max()
    return n_common / (len(firings) + len(others) - n_common)


def simulate(rate: float, seed: int = 0, n_units: int = 12) -> tuple[np.ndarray, list[np.ndarray]]:
    """Ten seconds on a grid of 8 x 8 electrodes, and each unit's firings.

    A potential runs both ways from its unit's end plate. It fades with the distance from the fibres.
    """
    rng, n = np.random.default_rng(seed), round(10 * rate)
    along, across = np.mgrid[:8, :8].reshape(2, -1) * 8e-3  # metres
    time = np.arange(round(0.03 * rate))[:, None] / rate
    emg, trains = np.zeros((n + len(time), 64)), []
    for _ in range(n_units):
        plate, side, depth = rng.uniform([0.01, 0, 0.003], [0.045, 0.056, 0.012])
        distance = np.hypot(across - side, depth)
        phase = (time - 0.008 - np.abs(along - plate) / rng.uniform(3, 5)) / (5e-4 + distance / 15)
        potential = -phase * np.exp(-(phase**2) / 2) * 0.005 / distance
        firings = np.cumsum(rng.normal(1, 0.15, 400) * rate / rng.uniform(8, 16)).astype(int)
        trains.append(firings[firings < n])
        for firing in trains[-1]:
            emg[firing : firing + len(time)] += potential
    return emg[:n] + 0.1 * emg.std() * rng.standard_normal((n, 64)), trains


def filtered(emg: np.ndarray, rate: float) -> np.ndarray:
    return sosfiltfilt(butter(2, BAND, "band", fs=rate, output="sos"), emg.astype(float), axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description="Find the firings of motor units.")
    parser.add_argument("recording", nargs="?", type=Path)
    parser.add_argument("--rate", type=float, default=2048, help="samples in a second")
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    rate = arguments.rate
    try:
        emg, known = (np.load(arguments.recording), []) if arguments.recording else simulate(rate)
        if emg.ndim != 2 or len(emg) < emg.shape[1]:
            raise ValueError(f"the recording must have the shape (samples, electrodes), not {emg.shape}")
        if not (np.isfinite(emg).all() and emg.std(axis=0).any()):
            raise ValueError("the recording must be finite, and must vary")
        units = decompose(filtered(emg, rate), rate)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    print(f"{len(units)} motor units")
    for number, unit in enumerate(units):
        pace = rate / np.median(np.diff(unit.firings))
        print(f"{number}: {len(unit.firings)} firings at {pace:.1f} Hz, silhouette {unit.silhouette:.2f}")
    if known:
        delay = round(LONGEST_DELAY * rate)
        best = [max((agreement(train, unit.firings, delay) for unit in units), default=0) for train in known]
        print(f"Agreement with the {len(known)} simulated units: {' '.join(f'{each:.2f}' for each in best)}")

    arguments.output.mkdir(parents=True, exist_ok=True)
    rows = [(number, firing) for number, unit in enumerate(units) for firing in unit.firings]
    np.savetxt(arguments.output / "firings.csv", rows, "%d", ",", header="unit,sample", comments="")
    figure, ax = plt.subplots(figsize=(9, 1.5 + len(units) / 5), layout="constrained")
    for number, unit in enumerate(units):
        ax.vlines(unit.firings / rate, number - 0.4, number + 0.4, f"C{number % 10}", linewidth=0.8)
    ax.set(xlabel="seconds", ylabel="motor unit", yticks=range(len(units)), xlim=(0, len(emg) / rate))
    ax.set_title("Firings")
    ax.invert_yaxis()
    figure.savefig(arguments.output / "motor_units.png", dpi=90)
    print(f"Wrote firings.csv and motor_units.png to {arguments.output}")


if __name__ == "__main__":
    main()
