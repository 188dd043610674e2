"""FastICA from where another call has left off. It skips the stages that are done."""

from .._core.linalg import flags, gram_schmidt, polar, unit_rows
from .._core.samples import Samples
from .._core.types import Array
from . import adaptive, blind_spots, saddles
from .deflation import Deflation, extract_from
from .densities import REFIT_ROWS
from .driver import Driver
from .position import Position
from .solution import Solution, solution_near
from .stages import GIVEN, NEARBY, Solver, objective_for
from .subsamples import about


def estimate_at(solver: Solver, position: Position) -> Array:
    """Its w, under the constraint that holds there."""
    w = unit_rows(position.w)
    if solver.second_look == "adaptive" and position.refitted is not None:
        return w
    return gram_schmidt(w) if solver.algorithm == "deflation" else polar(w)


def resume(solver: Solver, samples: Samples, position: Position, driver: Driver) -> Solution:
    w, block = estimate_at(solver, position), position.refitted
    if block is None and not position.n_extracted:
        return solver.solve(samples, w, driver, GIVEN if position.on_subsample else NEARBY)
    objective = objective_for(samples, solver.contrast, w)
    point = objective.at(w)
    if block is None:
        found = extract_from(objective, w, position.n_extracted, point, driver.n_on_subsamples, driver)
        return solver.finish(objective, saddles.escape(Deflation(), objective, found, driver), driver)
    found = solution_near(point, w, flags(w, False))
    found.gains_noise = position.gains_noise
    if not block.any():
        return solver.finish(objective, found, driver)

    driver.look_again_at(found)
    n_refits = int(position.on_subsample)
    if solver.second_look == "adaptive":
        return solver.unmixed(samples, adaptive.maximize_likelihood(samples, w, n_refits, driver))
    some = about(samples, REFIT_ROWS)
    found = blind_spots.refit_block(samples, some, n_refits, found, block, w[block], driver)
    found.w = polar(found.w)
    return solver.unmixed(samples, found)
