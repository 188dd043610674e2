"""Follow one source through a mixture that drifts, as its blocks arrive.

python examples/sliding_windows.py [--output FOLDER]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

from fastica_jit import Stream, fastica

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


def follow(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sources of each block as it comes, and the mixing after it. The components keep their numbers."""
    stream, sources, mixings = Stream(window=WINDOW), [], []
    for block in np.split(X, len(X) // HOP):
        result = stream.update(block)
        sources.append(result.transform(block))
        mixings.append(result.mixing)
    return np.vstack(sources), np.array(mixings)


def best_match(pulse: np.ndarray, sources: np.ndarray) -> tuple[int, float]:
    """Which component is the pulse, and with which sign."""
    overlaps = pulse @ sources
    best = np.abs(overlaps).argmax()
    return best, np.sign(overlaps[best])


def draw(truth: np.ndarray, found: np.ndarray, traces: dict[str, np.ndarray], path: Path) -> None:
    figure, (above, below) = plt.subplots(2, figsize=(9, 5.5), layout="constrained")
    times = HOP * np.arange(1, len(found) + 1) / RATE
    true_lines = above.plot(np.arange(len(truth)) / RATE, truth, color="silver", linewidth=5)
    found_lines = above.plot(times, found, color="#1f4e79", linewidth=1)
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

    followed, mixings = follow(X)
    ours, sign = best_match(pulse, followed)
    patterns = sign * mixings[:, :, ours]

    fixed = fastica(X).transform(X)
    best, fixed_sign = best_match(pulse, fixed)
    traces = {"true": pulse, "one fit": fixed_sign * fixed[:, best], "stream": sign * followed[:, ours]}
    for name in "one fit", "stream":
        print(f"Correlation with the pulse, {name}: {np.corrcoef(pulse, traces[name])[0, 1]:.3f}")
    output.mkdir(parents=True, exist_ok=True)
    draw(truth, patterns, traces, output / "sliding_windows.png")


if __name__ == "__main__":
    main()
