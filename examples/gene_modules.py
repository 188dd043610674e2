"""From an expression table to stable gene modules and their top genes. It needs pandas.

    python examples/gene_modules.py [table.csv] [--counts 5 10 15 ...] [--output FOLDER]

The table has a row for each gene, with its name first, and a column of log expression for each sample.
Without one, it is simulated.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from fastica_jit import analysis, plot

TOP = 8


def simulate(n_genes: int = 5000, n_samples: int = 60, n_modules: int = 8) -> pd.DataFrame:
    """Each module raises about 80 genes, by more in some samples than in others."""
    rng = np.random.default_rng(0)
    modules = rng.exponential(size=(n_genes, n_modules)) * (rng.random((n_genes, n_modules)) < 80 / n_genes)
    noise = rng.standard_normal((n_genes, n_samples)) * rng.uniform(0.1, 0.4, n_samples)
    values = modules @ rng.standard_normal((n_modules, n_samples)) + noise
    return pd.DataFrame(values, [f"gene{number}" for number in range(n_genes)]).add_prefix("sample")


def main() -> None:
    parser = argparse.ArgumentParser(description="Find stable gene modules.")
    parser.add_argument("table", nargs="?", type=Path)
    parser.add_argument("--counts", nargs="+", type=int, default=range(2, 31, 2), help="of modules to try")
    parser.add_argument("--output", type=Path, default=Path("output"))
    arguments = parser.parse_args()
    try:
        table = pd.read_csv(arguments.table, index_col=0) if arguments.table else simulate()
        table = table.sub(table.mean(axis=1), axis=0)  # a gene's own level belongs to no module
        profile = analysis.stability_profile(table, arguments.counts, sign="skew")
    except (OSError, TypeError, ValueError) as error:
        parser.error(str(error))

    best = profile.best
    weights = best.result.transform(table).loc[:, best.reliable]
    print(f"{weights.shape[1]} stable modules among {profile.n_components} components")
    for (name, module), quality in zip(weights.items(), best.quality[best.reliable]):
        print(f"{name} (quality {quality:.2f}): {', '.join(map(str, module.nlargest(TOP).index))}")

    outputs = {
        "gene_weights.csv": weights,
        "module_activity.csv": best.result.patterns(table)[weights.columns],
    }
    paths = [arguments.output / name for name in outputs]
    if arguments.table and any(path.exists() and path.samefile(arguments.table) for path in paths):
        parser.error("the results would overwrite the table: choose another --output")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for path, frame in zip(paths, outputs.values()):
        frame.to_csv(path)
    plot.stability_profile(profile).savefig(arguments.output / "gene_modules.png", dpi=90)
    print(f"Wrote {', '.join(outputs)} and gene_modules.png to {arguments.output}")


if __name__ == "__main__":
    main()
