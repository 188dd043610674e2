"""Time fastica and the installed peers on an array of your own: python -m bench.own_data samples.npy"""

import argparse

import numpy as np

from fastica_jit import fastica

from .compare import contest
from .report import duration, machine, ratio, table

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a .npy file with samples as rows")
    X = np.load(parser.parse_args().path)
    found, mixing = contest(X), fastica(X).mixing
    rows = []
    for name, (took, unmixing) in found.items():
        gain = np.abs(unmixing @ mixing)
        agreement = (gain / np.linalg.norm(gain, axis=1, keepdims=True)).max(axis=0)
        rows.append(
            [name, duration(took), ratio(took / found["fastica_jit"][0]), f"{np.mean(agreement > 0.95):.0%}"]
        )
    print(
        machine(),
        table(["Program", "time", "times ours", "components that agree with ours"], rows),
        sep="\n\n",
    )
