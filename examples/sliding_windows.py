"""Follow one source through the sliding windows of a mixture that drifts.

python examples/sliding_windows.py [--output FOLDER]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from fastica_jit import BatchResult, analysis, fastica, fastica_batch

RATE, SECONDS = 100, 300
WINDOW, HOP = 1000, 50


def record() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Three channels, the pulse that is in them, and its pattern over the channels at each sample."""
    rng = np.random.default_rng(0)
    t = np.arange(RATE * SECONDS) / RATE
    pulse = np.exp(4 * np.cos(2 * np.pi * 1.2 * t + 3 * np.sin(t / 9)))
    pulse = (pulse - pulse.mean()) / pulse.std()
    sources = np.column_stack([pulse, rng.laplace(size=len(t)), rng.uniform(-2, 2, len(t))])
    turning = Rotation.from_rotvec(np.outer(t / SECONDS, [0.5, 1, 3]))  # half a turn in all
    mixing = turning.as_matrix() @ [[1, 0.3, 0.2], [-0.4, 1, 0.3], [0.2, -0.3, 1]]
    return np.vecdot(mixing, sources[:, None]), pulse, mixing[:, :, 0]


def follow(batch: BatchResult, pattern: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The source's filter and pattern in each window. ICA leaves order and sign open, so each is matched."""
    filters, patterns = [], []
    for result in batch:
        pair = analysis.match(result, pattern)
        (component,), (sign,) = pair.first, pair.sign
        pattern = sign * result.mixing[:, component]
        filters.append(sign * result.unmixing[component])
        patterns.append(pattern)
    return np.array(filters), np.array(patterns)


def draw(truth: np.ndarray, found: np.ndarray, traces: dict[str, np.ndarray], path: Path) -> None:
    figure, (above, below) = plt.subplots(2, figsize=(9, 5.5), layout="constrained")
    middles = (WINDOW / 2 + HOP * np.arange(len(found))) / RATE
    true_lines = above.plot(np.arange(len(truth)) / RATE, truth, color="silver", linewidth=5)
    found_lines = above.plot(middles, found, color="#1f4e79", linewidth=1)
    above.legend([true_lines[0], found_lines[0]], ["true", "found"], frameon=False, loc="lower left")
    above.set(title="The pulse's weight in each of the three channels", xlabel="time (s)")
    shown = np.arange(20 * RATE, 28 * RATE)
    for place, trace in enumerate(traces.values()):
        below.plot(shown / RATE, trace[shown] / trace.std() - 7 * place, color="#1f4e79", linewidth=0.8)
    below.set_yticks(-7 * np.arange(len(traces)), list(traces))
    below.set(title="Eight seconds of the pulse", xlabel="time (s)")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description="Follow one source through a mixture that drifts.")
    parser.add_argument("--output", type=Path, default=Path("output"))
    output = parser.parse_args().output
    X, pulse, truth = record()

    windows = sliding_window_view(X, WINDOW, axis=0)[::HOP].mT  # a view: (windows, samples, channels)
    batch = fastica_batch(windows)
    filters, patterns = follow(batch, truth[0])
    nearest = np.clip((np.arange(len(X)) - WINDOW // 2) // HOP, 0, len(batch) - 1)
    followed = np.vecdot(X - batch.mean[nearest], filters[nearest])

    sources = fastica(X).transform(X)
    overlaps = pulse @ sources
    best = np.abs(overlaps).argmax()
    traces = {"true": pulse, "one fit": np.sign(overlaps[best]) * sources[:, best], "windows": followed}
    print(batch)
    for name in "one fit", "windows":
        print(f"Correlation with the pulse, {name}: {np.corrcoef(pulse, traces[name])[0, 1]:.3f}")
    output.mkdir(parents=True, exist_ok=True)
    draw(truth, patterns, traces, output / "sliding_windows.png")


if __name__ == "__main__":
    main()
