"""The fused pass of a mixture of ICA models."""

from typing import Any

import numpy as np

from .._compiler.elementary import exp, log
from .._compiler.ir import Buffer, Emitter, Value, routine
from .._compiler.jit import allocating_kernel, control
from .._compiler.sharing import share
from .._core.types import Array
from .layout import TILE, begin_task, in_precision_of, new_sums, tiles_like
from .nonlinearities import Nonlinearity, table_terms, vector_grid_cell
from .products import correlate, multiply

G_SUM, COUNT, LOG_LIKELIHOOD = 3, 2, 1
"""Columns of the sums, from the end. The last two have a row for each model, and only one."""


@allocating_kernel
def posterior(
    tiles: Array, chosen: Array, w: Array, centres: Array, table: Nonlinearity, log_peaks: Array, n_cells: int
) -> Array:
    """Each task's sums for `Posterior`, with the zeros that fill the tiles. Histograms, if n_cells > 0."""
    height, width = w.shape
    sums = new_sums(len(chosen), height, width, n_cells or width)
    weights = in_precision_of(tiles, w)
    share(_add_tiles, len(sums), tiles, chosen, weights, centres, table, log_peaks, n_cells, sums)
    return sums


@control
def _add_tiles(
    task: int,
    tiles: Array,
    chosen: Array,
    w: Array,
    centres: Array,
    table: Nonlinearity,
    log_peaks: Array,
    n_cells: int,
    all_sums: Array,
) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    y, shares = tiles_like(tiles, 1, len(w))[0], tiles_like(tiles, 1, len(log_peaks))[0]
    cells, k = np.empty(TILE, np.int32), len(w) // len(log_peaks)
    for index in own:
        multiply(w, tiles[index], y)
        _log_joints(table, centres, log_peaks, n_cells == 0, y, shares)
        _normalise(shares, sums)
        if n_cells:
            _count(y, shares, k, n_cells, cells, sums)
        else:
            _weigh(y, shares, k, sums)
            correlate(y, tiles[index], 1.0, sums)


@routine
def _log_joints(
    emit: Emitter, table: Any, centres: Buffer, log_peaks: Buffer, wants_g: Value, y: Buffer, out: Buffer
) -> None:
    """Also centres y, or replaces it by g(y)."""
    k = y.shape[0] / out.shape[0]
    with emit.loop(out.shape[0]) as model:
        with emit.loop(TILE, y.lanes) as sample:
            out.store(out.variable(0.0, y.lanes) + log_peaks.load(model), model, sample)
        with emit.loop(k) as component, emit.loop(TILE, y.lanes) as sample:
            row = model * k + component
            centred = y.load(row, sample, lanes=y.lanes) - centres.load(row)
            terms = table_terms(table, centred, row)
            y.store(wants_g.splat(y.lanes).choose(terms.g, centred), row, sample)
            out.add(terms.value * -1, model, sample)


@routine
def _normalise(emit: Emitter, joints: Buffer, sums: Buffer) -> None:
    """From their logarithms to posteriors."""
    n_models, lanes, end = joints.shape[0], joints.lanes, sums.shape[1]
    with emit.loop(TILE, lanes) as sample:
        largest, total = joints.variable(-np.inf, lanes), joints.variable(0.0, lanes)
        with emit.loop(n_models) as model:
            largest.set(largest.max(joints.load(model, sample, lanes=lanes)))
        with emit.loop(n_models) as model:
            joint = exp(joints.load(model, sample, lanes=lanes) - largest)
            joints.store(joint, model, sample)
            total.add(joint)
        with emit.loop(n_models) as model:
            share = joints.load(model, sample, lanes=lanes) / total
            joints.store(share, model, sample)
            sums.add(share.to_float(64).fold(), model, end - COUNT)
        sums.add((largest + log(total)).to_float(64).fold(), 0, end - LOG_LIKELIHOOD)


@routine
def _weigh(emit: Emitter, g: Buffer, shares: Buffer, k: Value, sums: Buffer) -> None:
    with emit.loop(g.shape[0]) as row:
        total = g.variable(0.0, g.lanes)
        with emit.loop(TILE, g.lanes) as sample:
            weighted = g.load(row, sample, lanes=g.lanes) * shares.load(row / k, sample, lanes=g.lanes)
            g.store(weighted, row, sample)
            total.add(weighted)
        sums.add(total.fold(), row, sums.shape[1] - G_SUM)


@routine
def _count(
    emit: Emitter, y: Buffer, shares: Buffer, k: Value, n_cells: Value, cells: Buffer, counts: Buffer
) -> None:
    with emit.loop(y.shape[0]) as row:
        with emit.loop(TILE, y.lanes) as sample:
            cells.store(vector_grid_cell(y.load(row, sample, lanes=y.lanes), n_cells), sample)
        with emit.loop(TILE) as sample:
            counts.add(shares.load(row / k, sample), row, cells.load(sample).widen())
