"""Small linear algebra in float64, for LANES sets at once. Hermitian matrices are their lower triangles."""

from typing import NamedTuple

from ..._compiler.ir import Buffer, Emitter, Value, routine
from ..._compiler.jit import kernel
from ..._core.types import Array
from .numbers import LANES, Number, Numbers, View, summed

LEAST_PIVOT = 1e-14
"""As a share of its diagonal entry. Rounding can leave less, or a negative one."""


class Workspace(NamedTuple):
    """For one block: a square matrix and two vectors, all as wide as the channels."""

    matrix: Numbers
    vectors: Numbers


@kernel
def project(
    first: int, end: int, products: Numbers, w: Numbers, relaxation: float, workspace: Workspace, turns: Array
) -> None:
    """Iterative projection (Ono, 2011): move each row of w in turn, all others held, to lower its loss.

    That is w[j] products[j] w[j]* - log det(w w*). A `relaxation` of 1 goes to its minimum, and any under 2
    lowers it. `turns` gets (1 - cos^2) / (2 relaxation^2) for each row, and `products` is overwritten.
    """
    for block in range(first, end):
        _project(block * LANES, products, w, relaxation, workspace, turns)


@routine
def _project(
    emit: Emitter,
    first_set: Value,
    products: Numbers,
    w: Numbers,
    relaxation: Value,
    workspace: Workspace,
    turns: Buffer,
) -> None:
    filters = View(w, first_set=first_set)
    n_sources, n_channels = filters.shape
    pattern, moved = View(workspace.vectors, 0), View(workspace.vectors, 1)
    with emit.loop(n_sources) as source:
        _pattern(emit, filters, source, workspace)
        factor = View(products, source, first_set=first_set)
        _factorize(emit, factor, n_channels)

        # With v = L* w[j]* and u = L^-1 pattern, the loss is |v|^2 while u* v = 1, and least at u / |u|^2.
        _solve_lower(emit, factor, n_channels, pattern)
        to_best = (1 / _squared_length(emit, pattern, n_channels)) * relaxation
        with emit.loop(n_channels) as i:
            moved[i] = filters[source, i].conjugate()
        _times_upper(emit, factor, n_channels, moved)
        with emit.loop(n_channels) as i:
            moved[i] = moved[i].scaled(1 - relaxation) + pattern[i].scaled(to_best)
        scale = 1 / _squared_length(emit, moved, n_channels).call("sqrt")
        _solve_upper(emit, factor, n_channels, moved)

        earlier = pattern
        with emit.loop(n_channels) as i:
            earlier[i] = filters[source, i]
            filters[source, i] = moved[i].conjugate().scaled(scale)
        overlap = summed(emit, n_channels, moved.zero, lambda i: earlier[i] * moved[i]).square
        lengths = _squared_length(emit, earlier, n_channels) * _squared_length(emit, moved, n_channels)
        turns.store((1 - overlap / lengths) * (0.5 / (relaxation * relaxation)), source, first_set)


@kernel
def pseudo_inverse(n_blocks: int, w: Numbers, workspace: Workspace, out: Numbers) -> None:
    """out = w* (w w*)^-1."""
    for block in range(n_blocks):
        _pseudo_inverse(block * LANES, w, workspace, out)


@routine
def _pseudo_inverse(emit: Emitter, first_set: Value, w: Numbers, workspace: Workspace, out: Numbers) -> None:
    filters, patterns = View(w, first_set=first_set), View(out, first_set=first_set)
    with emit.loop(filters.shape[0]) as source:
        _pattern(emit, filters, source, workspace)
        with emit.loop(filters.shape[1]) as i:
            patterns[i, source] = View(workspace.vectors, 0)[i]


@kernel
def inverse_root(n_blocks: int, covariance: Numbers, workspace: Workspace, out: Numbers) -> None:
    """out = L^-1, where L L* is the covariance, which is overwritten."""
    for block in range(n_blocks):
        _inverse_root(block * LANES, covariance, workspace, out)


@routine
def _inverse_root(
    emit: Emitter, first_set: Value, covariance: Numbers, workspace: Workspace, out: Numbers
) -> None:
    factor, inverse = View(covariance, first_set=first_set), View(out, first_set=first_set)
    size, column = factor.shape[0], View(workspace.vectors, 0)
    _factorize(emit, factor, size)
    with emit.loop(size) as j:
        _set_to_unit_vector(emit, column, size, j)
        _solve_lower(emit, factor, size, column)
        with emit.loop(size) as i:
            inverse[i, j] = column[i]


@kernel
def quadratic_forms(first: int, end: int, w: Numbers, matrices: Numbers, out: Array) -> None:
    """out[j] = w[j] matrices w[j]*, for whole matrices."""
    for block in range(first, end):
        _quadratic_forms(block * LANES, w, matrices, out)


@routine
def _quadratic_forms(emit: Emitter, first_set: Value, w: Numbers, matrices: Numbers, out: Buffer) -> None:
    filters, a = View(w, first_set=first_set), View(matrices, first_set=first_set)
    n_sources, size = filters.shape
    with emit.loop(n_sources) as j:

        def row(i: Value) -> Number:
            return filters[j, i] * summed(emit, size, a.zero, lambda c: a[i, c] * filters[j, c].conjugate())

        out.store(summed(emit, size, a.zero, row).real, j, first_set)


def _pattern(emit: Emitter, filters: View, source: Value, workspace: Workspace) -> None:
    """Put that column of the filters' pseudo-inverse in the workspace's first vector."""
    n_sources, n_channels = filters.shape
    gram = _factorized_gram(emit, filters, workspace)
    pattern, mix = View(workspace.vectors, 0), View(workspace.vectors, 1)
    _set_to_unit_vector(emit, mix, n_sources, source)
    _solve_lower(emit, gram, n_sources, mix)
    _solve_upper(emit, gram, n_sources, mix)
    with emit.loop(n_channels) as i:
        pattern[i] = summed(emit, n_sources, mix.zero, lambda j: filters[j, i].conjugate() * mix[j])


def _factorized_gram(emit: Emitter, filters: View, workspace: Workspace) -> View:
    n_sources, n_channels = filters.shape
    gram = View(workspace.matrix)
    with emit.loop(n_sources) as i, emit.loop(i + 1) as j:
        gram[i, j] = summed(emit, n_channels, gram.zero, lambda c: filters[i, c] * filters[j, c].conjugate())
    _factorize(emit, gram, n_sources)
    return gram


def _factorize(emit: Emitter, a: View, size: Value) -> None:
    """Cholesky's L in place, with the reciprocals of its diagonal."""

    def reduced(i: Value, j: Value) -> Number:
        return a[i, j] - summed(emit, j, a.zero, lambda c: a[i, c] * a[j, c].conjugate())

    with emit.loop(size) as i:
        with emit.loop(i) as j:
            a[i, j] = reduced(i, j).scaled(a[j, j].real)
        pivot = reduced(i, i).real.max(a[i, i].real * LEAST_PIVOT)
        a[i, i] = Number(1 / pivot.call("sqrt"), *a.zero.parts[1:])


def _solve_lower(emit: Emitter, factor: View, size: Value, x: View) -> None:
    """x = L^-1 x."""
    with emit.loop(size) as i:
        x[i] = (x[i] - summed(emit, i, x.zero, lambda c: factor[i, c] * x[c])).scaled(factor[i, i].real)


def _solve_upper(emit: Emitter, factor: View, size: Value, x: View) -> None:
    """x = L*^-1 x."""
    with emit.loop(size) as n_done:
        i = size - 1 - n_done
        known = summed(emit, n_done, x.zero, lambda c: factor[i + 1 + c, i].conjugate() * x[i + 1 + c])
        x[i] = (x[i] - known).scaled(factor[i, i].real)


def _times_upper(emit: Emitter, factor: View, size: Value, x: View) -> None:
    """x = L* x."""
    with emit.loop(size) as i:
        later = summed(emit, size - 1 - i, x.zero, lambda c: factor[i + 1 + c, i].conjugate() * x[i + 1 + c])
        x[i] = x[i].scaled(1 / factor[i, i].real) + later


def _set_to_unit_vector(emit: Emitter, x: View, size: Value, axis: Value) -> None:
    with emit.loop(size) as i:
        x[i] = x.zero
    x[axis] = Number(x.zero.real + 1)


def _squared_length(emit: Emitter, x: View, size: Value) -> Value:
    return summed(emit, size, Number(x.zero.real), lambda i: Number(x[i].square)).real
