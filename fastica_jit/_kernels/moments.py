"""The passes for the second moments of samples, and for all up to the fourth."""

from .._compiler.formulas import formula
from .._compiler.ir import Buffer, Emitter, routine
from .._compiler.jit import allocating_kernel, control, nested
from .._compiler.sharing import share
from .._core.types import Array
from .layout import PANEL, TILE, begin_task, mirrored, new_sums, tiles_like
from .products import correlate


@allocating_kernel
def moments(tiles: Array, chosen: Array) -> tuple[Array, Array]:
    """The sums of z and of z z' over tiles[chosen]."""
    width = tiles.shape[1]
    sums = new_sums(len(chosen), width, width // 4, width)
    share(_add_moments, len(sums), tiles, chosen, sums)
    return _totals(sums, width)


@allocating_kernel
def fourth(tiles: Array, chosen: Array, size: int) -> Array:
    """The sums of `Fourth`: the same kernel, on so many products of channels."""
    sums = new_sums(1, size, size, size)  # one task, since the sums are far larger than a tile
    _add_fourth(0, tiles, chosen, size, sums)
    return _totals(sums, size)[1]


@formula
def _totals(sums: Array, size: int) -> tuple[Array, Array]:
    totals = sums.sum(axis=0)
    return totals[:size, -1], mirrored(totals, size)


@control
def _add_moments(task: int, tiles: Array, chosen: Array, all_sums: Array) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    for index in own:
        _add_to_last_column(tiles[index], sums)
        add_lower_products(tiles[index], sums)


@control
def _add_fourth(task: int, tiles: Array, chosen: Array, size: int, all_sums: Array) -> None:
    own, sums = begin_task(task, chosen, all_sums)
    q = tiles_like(tiles, 1, size)[0]
    for index in own:
        _products_of_channels(tiles[index], q)
        add_lower_products(q, sums)


@routine
def _products_of_channels(emit: Emitter, z: Buffer, q: Buffer) -> None:
    width, lanes = z.shape[0], z.lanes
    with emit.loop(width) as i, emit.loop(TILE, lanes) as sample:
        own = z.load(i, sample, lanes=lanes)
        q.store(own, q.shape[0] - width + i, sample)
        with emit.loop(i + 1) as j:
            q.store(own * z.load(j, sample, lanes=lanes), i * (i + 1) / 2 + j, sample)


@nested
def add_lower_products(tile: Array, products: Array) -> None:
    """products += tile @ tile.T, leaving out the panels above the diagonal."""
    for first in range(0, len(tile), PANEL):
        correlate(tile[first : first + PANEL], tile[: first + PANEL], 1.0, products[first:])


@routine
def _add_to_last_column(emit: Emitter, tile: Buffer, sums: Buffer) -> None:
    width = 4 * tile.lanes
    with emit.loop(tile.shape[0]) as channel:
        running = tile.variable(0.0, width)
        with emit.loop(TILE, width) as sample:
            running.add(tile.load(channel, sample, lanes=width))
        sums.add(running.fold(), channel, sums.shape[1] - 1)
