"""Time fastica_jit beside the other ICA programs that are installed, on an array of your own."""

import argparse
import inspect
import signal
from pathlib import Path

import numpy as np

from . import Comparison, compare
from ._programs import PEERS


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = vars(parser.parse_args(arguments))
    path, chart = options.pop("path"), options.pop("chart")
    try:
        if chart:
            _check_chart(chart)
        _draw(compare(_read(path), **options), chart)
    except KeyboardInterrupt as interrupt:
        _draw(getattr(interrupt, "result", None), chart)
        parser.exit(128 + signal.SIGINT, "interrupted\n")
    except (OSError, ValueError, TypeError, MemoryError, ImportError) as error:
        parser.exit(1, f"error: {error}\n")


def _draw(comparison: Comparison | None, chart: Path | None) -> None:
    if comparison and chart:
        comparison.plot().savefig(chart, dpi=120)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m fastica_jit.compare", description=__doc__)
    parameters = inspect.signature(compare).parameters
    parser.set_defaults(**{name: parameters[name].default for name in ("time_limit", "algorithm", "seed")})
    add = parser.add_argument
    add("path", type=Path, help="a .npy file with one row for each sample")
    add("--n-components", type=count_or_share, metavar="K", help="a count, or a share of the variance")
    add("--peers", nargs="+", choices=PEERS, metavar="NAME", help="of %(choices)s (default: all installed)")
    add("--time-limit", type=float, metavar="SECONDS", help="for each peer's fit (default: %(default)g)")
    add("--algorithm", choices=("symmetric", "deflation"), help="(default: %(default)s)")
    add("--seed", type=int, help="for the random starts (default: %(default)s)")
    add("--chart", type=Path, metavar="FILE", help="also draw the times, for example in times.png")
    return parser


def count_or_share(text: str) -> int | float:
    return int(text) if text.isdigit() else float(text)


def _read(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ValueError(f"{path} is not an array of numbers from numpy.save ({error}).") from error


def _check_chart(chart: Path) -> None:
    """Before the fits, which may take long."""
    from matplotlib.backend_bases import FigureCanvasBase

    if chart.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"--chart {chart}: the name must end as a picture's does, such as .png or .svg.")
    if not chart.parent.is_dir():
        raise ValueError(f"--chart {chart}: there is no folder {chart.parent}.")


if __name__ == "__main__":
    main()
