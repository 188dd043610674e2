"""The passes over the samples z of a stack. A span is (first block, end, first sample, end).

Each block has a `group`. The blocks of a group share their weights, and add up their powers. Both have the
shape (groups, samples, sources, LANES).
"""

from collections.abc import Iterator

from ..._compiler.ir import Buffer, Emitter, Value, Variable, block_of, routine
from ..._compiler.jit import kernel
from ..._compiler.linking import Strided
from ..._compiler.target import VECTOR_BYTES
from ..._core.types import Array
from .numbers import LANES, Numbers, Total, View

Span = tuple[int, int, int, int]

CHUNK = 64
"""Samples that stay in the cache together, and are summed in their own precision."""
ABREAST = 4 if VECTOR_BYTES == 4 * LANES else 2
"""Complex sums for which the registers have room."""


@kernel
def pack(values: Strided, first_set: int, first_sample: int, width: int, z: Array) -> None:
    """From (sets, samples, channels). A vector holds `width` sets of each of LANES / width samples."""
    n_sets, n_samples, n_channels = values.shape
    fold = LANES // width
    done = 0
    while done < n_sets:
        block, place = divmod(first_set + done, width)
        count = min(width - place, n_sets - done)
        for t in range(n_samples):
            row, phase = divmod(first_sample + t, fold)
            for channel in range(n_channels):
                for i in range(count):
                    value = values[done + i, t, channel]
                    z[-1, block, row, channel, phase * width + place + i] = value.imag
                    z[0, block, row, channel, phase * width + place + i] = value.real  # last, for one part
        done += count


@kernel
def weighted_products(
    z: Numbers, span: Span, groups: Array, weights: Array, floor: Numbers, out: Numbers
) -> None:
    """out[j] += the sum of weights[j] (z z* + floor), in the weights' precision. Only lower triangles."""
    for block in range(span[0], span[1]):
        for first in range(span[2], span[3], CHUNK):
            chunk = weights[groups[block], first : min(first + CHUNK, span[3])]
            _weighted_products(z, block, first, chunk, floor, out)


@routine
def _weighted_products(
    emit: Emitter, z: Numbers, block: Value, first: Value, weights: Buffer, floor: Numbers, out: Numbers
) -> None:
    samples = View(z, block)
    floors, totals = (View(each, first_set=block * LANES) for each in (floor, out))
    n_samples, n_sources, _ = weights.shape
    for sources in _abreast(emit, n_sources):
        masses = [weights.variable(0.0, LANES) for _ in sources]
        with emit.loop(n_samples) as t:
            for source, mass in zip(sources, masses):
                mass.add(weights.load(t, source, 0, lanes=LANES))
        with emit.loop(samples.shape[1]) as i, emit.loop(i + 1) as j:
            sums = [Total(samples.zero.to_float(weights.bits)) for _ in sources]
            with emit.loop(n_samples) as t:
                left, right = (samples[first + t, channel].to_float(weights.bits) for channel in (i, j))
                product = left * right.conjugate()
                for source, total in zip(sources, sums):
                    total.add(product.scaled(weights.load(t, source, 0, lanes=LANES)))
            earlier = [totals[source, i, j] for source in sources]
            for source, before, total, mass in zip(sources, earlier, sums, masses):
                totals[source, i, j] = before + total.to_float(64) + floors[i, j].scaled(mass)


@kernel
def add_powers(z: Numbers, span: Span, groups: Array, w: Numbers, workspace: Numbers, powers: Array) -> None:
    """powers += |w z|^2. `workspace` has the shape of one block's w, in the samples' precision."""
    for block in range(span[0], span[1]):
        _add_powers(z, block, span[2], w, workspace, powers[groups[block], span[2] : span[3]])


@routine
def _add_powers(
    emit: Emitter, z: Numbers, block: Value, first: Value, w: Numbers, workspace: Numbers, powers: Buffer
) -> None:
    samples, filters = View(z, block), rounded(emit, w, block, workspace)
    for times in _abreast(emit, powers.shape[0]):
        with emit.loop(powers.shape[1]) as source:
            outputs = outputs_of(emit, filters, source, samples, [first + t for t in times])
            earlier = [powers.load(t, source, 0, lanes=LANES) for t in times]
            for t, before, output in zip(times, earlier, outputs):
                powers.store(before + output.square, t, source, 0)


@kernel
def weigh(powers: Array, floors: Array, width: int, is_rooted: bool, scale: float) -> None:
    """powers = scale / (floors + their sum over each `width` lanes), or over the root of that.

    They are those of one group, and `floors` has a number for each source.
    """
    _weigh(powers, floors, width, int(is_rooted), scale)


@routine
def _weigh(
    emit: Emitter, powers: Buffer, floors: Buffer, width: Value, is_rooted: Value, scale: Value
) -> None:
    with emit.loop(powers.shape[0]) as t, emit.loop(powers.shape[1]) as source:
        total = Variable(powers.load(t, source, 0, lanes=LANES))
        for span in 1, 2, 4, 8:
            with (width / (2 * span)).min(1).if_equal(1):
                total.add(total.pick(lane ^ span for lane in range(LANES)))
        total.set(total + floors.load(source))
        with is_rooted.if_equal(1):
            total.set(total.call("sqrt"))
        powers.store(total.like(scale) / total, t, source, 0)


@kernel
def apply(z: Numbers, span: Span, w: Numbers, workspace: Numbers, out: Numbers) -> None:
    """out = w z. That may be z itself if w is a lower triangle."""
    for block in range(span[0], span[1]):
        _apply(z, block, span[2], span[3], w, workspace, out)


@routine
def _apply(
    emit: Emitter,
    z: Numbers,
    block: Value,
    first: Value,
    end: Value,
    w: Numbers,
    workspace: Numbers,
    out: Numbers,
) -> None:
    samples, filters, outputs = View(z, block), rounded(emit, w, block, workspace), View(out, block)
    n_rows = filters.shape[0]
    with emit.loop(end - first) as t, emit.loop(n_rows) as n_done:
        row = n_rows - 1 - n_done  # later rows need the earlier channels as they were
        (outputs[first + t, row],) = outputs_of(emit, filters, row, samples, [first + t])


def rounded(emit: Emitter, w: Numbers, block: Value, workspace: Numbers) -> View:
    exact, copy = View(w, first_set=block * LANES), View(workspace)
    with emit.loop(exact.shape[0]) as row, emit.loop(exact.shape[1]) as column:
        copy[row, column] = exact[row, column]
    return copy


def outputs_of(emit: Emitter, filters: View, row: Value, samples: View, times: list[Value]) -> list[Total]:
    outputs = [Total(samples.zero) for _ in times]
    with emit.loop(samples.shape[1]) as channel:
        weight = filters[row, channel]
        for t, output in zip(times, outputs):
            output.add_product(weight, samples[t, channel])
    return outputs


def _abreast(emit: Emitter, count: Value) -> Iterator[list[Value]]:
    """range(count) at run time: ABREAST indices at a time, and the rest in twos. The last may be repeated."""
    n_wide = (count + 1) / ABREAST * ABREAST
    for width, start, stop in (ABREAST, 0, n_wide), (2, n_wide, count):
        with emit.loop(stop - start, width) as done:
            yield block_of(count, done + start, width)
