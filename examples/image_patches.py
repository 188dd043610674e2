"""The independent components of a photograph's patches are edges. Needs scikit-image.

python examples/image_patches.py [--output FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data

from fastica_jit import fastica, plot

SIDE = 12


def main() -> None:
    parser = argparse.ArgumentParser(description="Learn edge filters from a photograph.")
    parser.add_argument("--output", type=Path, default=Path("output"))
    output = parser.parse_args().output

    windows = np.lib.stride_tricks.sliding_window_view(skimage.data.camera(), (SIDE, SIDE))
    patches = windows[::2, ::2].reshape(-1, SIDE * SIDE)
    result = fastica(patches - patches.mean(axis=1, keepdims=True), 64)
    print(result)

    output.mkdir(parents=True, exist_ok=True)
    plot.components(result, shape=(SIDE, SIDE)).savefig(output / "image_patches.png", dpi=80)
    print(f"Wrote image_patches.png to {output}")


if __name__ == "__main__":
    main()
