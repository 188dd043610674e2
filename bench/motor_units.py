"""Time examples/motor_units.py beside MUniverse. It needs FASTICA_JIT_DATA and muniverse-emg."""

import functools

from examples import motor_units as example
from fastica_jit.compare._table import duration, ratio
from fastica_jit.compare._timing import seconds
from testbed import recordings

from . import report
from .report import table

RATE, LONGEST_DELAY = 2048, 60
UNSEEN_SEED = 2027
"""No setting of the example was chosen with this simulation."""


def ours(emg):
    return [unit.firings for unit in example.decompose(emg, RATE)]


def by_muniverse(emg):
    """With its defaults. It returns all its 100 sources, good or not."""
    from muniverse.algorithms.cbss import FastIcaCBSS

    firings, _, _ = FastIcaCBSS(verbose=False).fit_predict(emg.T.copy(), RATE)
    return [unit["sample"].to_numpy() for _, unit in firings.groupby("unit_id")]


def agreements(known, found):
    best = [max(example.agreement(train, unit, LONGEST_DELAY) for unit in found) for train in known]
    return " ".join(f"{each:.2f}" for each in best)


def motor_units():
    rows = []
    for name, (raw, known) in (
        ("thigh", recordings.hdemg()),
        ("simulated", example.simulate(RATE, UNSEEN_SEED)),
    ):
        emg = example.filtered(raw, RATE)
        ours(emg)  # compiles
        theirs, their_units = seconds(functools.partial(by_muniverse, emg), most=1)
        took, units = seconds(functools.partial(ours, emg))
        rows.append([name, "MUniverse", duration(theirs), agreements(known, their_units)])
        rows.append(
            ["", "the example", f"{duration(took)} ({ratio(theirs / took)})", agreements(known, units)]
        )
    return table(["Recording", "Program", "time", "agreement with each known unit"], rows)


if __name__ == "__main__":
    report.main([motor_units], __doc__)
