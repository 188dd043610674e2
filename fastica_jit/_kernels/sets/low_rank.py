"""Multiplicative updates for variances that are bases @ activations, under Itakura and Saito's divergence.

They take no square root, so they go twice as far as ILRMA's usual ones, and still cannot raise it (Fevotte
and Idier, 2011).

Powers and weights have a group for each block. Bases are (sources, rank, sets), activations are (sources,
rank, samples), and `floors` (sources, sets) is added to the powers.
"""

from typing import Any, NamedTuple

from ..._compiler.ir import Buffer, Emitter, Value, routine
from ..._compiler.jit import kernel
from ..._core.types import Array
from .numbers import LANES

LEAST_FACTOR = 1e-12
"""Unused factors decay for ever, and subnormal products are slow."""


class Factors(NamedTuple):
    bases: Any
    activations: Any


@kernel
def update_bases(
    first: int, end: int, powers: Array, floors: Array, factors: Factors, workspace: Array, sums: Array
) -> None:
    """Then add, lane by lane, the numerators and the denominators for the activations to `sums`.

    That is (sources, rank, samples, 2, LANES), and `workspace` is (samples, 2, LANES).
    """
    for block in range(first, end):
        for source in range(len(floors)):
            _update_bases(block * LANES, source, powers[block], floors, factors, workspace, sums[source])


@routine
def _update_bases(
    emit: Emitter,
    first_set: Value,
    source: Value,
    powers: Buffer,
    floors: Buffer,
    factors: Factors,
    workspace: Buffer,
    sums: Buffer,
) -> None:
    bases, activations = factors
    _, rank, n_samples = activations.shape
    floor = floors.load(source, first_set, lanes=LANES)

    def measure_misfit() -> None:
        with emit.loop(n_samples) as t:
            weight = 1 / _variance(emit, factors, first_set, source, t)
            workspace.store((powers.load(t, source, 0, lanes=LANES) + floor) * weight * weight, t, 0, 0)
            workspace.store(weight, t, 1, 0)

    measure_misfit()
    with emit.loop(rank) as basis:
        totals = workspace.variable(0.0, 2 * LANES)
        with emit.loop(n_samples) as t:
            totals.add(workspace.load(t, 0, 0, lanes=2 * LANES) * activations.load(source, basis, t))
        ratio = totals.pick(range(LANES)) / totals.pick(range(LANES, 2 * LANES))
        level = bases.load(source, basis, first_set, lanes=LANES) * ratio
        bases.store(level.max(LEAST_FACTOR), source, basis, first_set)
    measure_misfit()
    with emit.loop(rank) as basis:
        twice = bases.load(source, basis, first_set, lanes=LANES).pick([*range(LANES)] * 2)
        with emit.loop(n_samples) as t:
            sums.add(workspace.load(t, 0, 0, lanes=2 * LANES) * twice, basis, t, 0, 0)


@kernel
def weigh(first: int, end: int, factors: Factors, weights: Array) -> None:
    """weights = 1 / (variances * the number of samples)."""
    for block in range(first, end):
        _weigh(block * LANES, factors, weights[block])


@routine
def _weigh(emit: Emitter, first_set: Value, factors: Factors, weights: Buffer) -> None:
    with emit.loop(weights.shape[1]) as source, emit.loop(weights.shape[0]) as t:
        variance = _variance(emit, factors, first_set, source, t)
        weights.store(1 / (variance * weights.shape[0]), t, source, 0)


def _variance(emit: Emitter, factors: Factors, first_set: Value, source: Value, t: Value) -> Value:
    bases, activations = factors
    total = bases.variable(0.0, LANES)
    with emit.loop(bases.shape[1]) as basis:
        total.add(bases.load(source, basis, first_set, lanes=LANES) * activations.load(source, basis, t))
    return total
