"""What a Wiener filter would add to each source, if masks in time and frequency were right.

The inverse transform of SLOTS neighbouring bins gives a frame's sound in that band at SLOTS times. There,
each source's mask is its share of the |y|^4 of all sources and of what they leave of the microphone.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._compiler.ir import Buffer, Emitter, Value, routine
from ..._compiler.jit import kernel
from ..._core.types import Array
from .numbers import LANES, Number, Numbers, View, summed
from .passes import outputs_of, rounded

SPANS = 4, 2, 1
"""Of the butterflies of a transform across the lanes."""
SLOTS = 2 * SPANS[0]
LEAST_CLAIM = 1e-20
"""So that silence is shared evenly. The microphone has a mean power of about 1."""


def twiddles() -> Array:
    """(real and imaginary part, butterflies, LANES). The third part is -1 for a butterfly's second lane."""
    lanes, spans = np.arange(LANES), np.array(SPANS)[:, None]
    is_second = lanes // spans % 2
    factors = np.exp(1j * np.pi * is_second * (lanes % spans) / spans)
    return np.array([factors.real, factors.imag, 1 - 2 * is_second], np.float32)


class Workspace(NamedTuple):
    filters: Numbers
    """One block's, in the samples' precision."""
    slots: Numbers
    """A vector for each filter."""
    twiddles: Any


@kernel
def add_corrections(
    first: int, end: int, z: Numbers, w: Numbers, rest_say: float, workspace: Workspace, out: Numbers
) -> None:
    """out[j] += the sum of (mask[j] x - y[j]) z*, where y = w z and x = sum(y), for complex samples.

    The last row of w is the rest. It has no row in `out`, and its claim is multiplied by `rest_say`.
    """
    for block in range(first, end):
        _add_corrections(z, block, w, rest_say, workspace, out)


@routine
def _add_corrections(
    emit: Emitter, z: Numbers, block: Value, w: Numbers, rest_say: Value, workspace: Workspace, out: Numbers
) -> None:
    samples, filters = View(z, block), rounded(emit, w, block, workspace.filters)
    slots, sums = View(workspace.slots), View(out, first_set=block * LANES)
    n_sources, n_channels = sums.shape
    with emit.loop(samples.shape[0]) as t:
        with emit.loop(n_sources + 1) as j:
            (output,) = outputs_of(emit, filters, j, samples, [t])
            slots[j] = _to_slots(output, workspace.twiddles)
        heard = summed(emit, n_sources + 1, samples.zero, lambda j: slots[j])
        claims = summed(emit, n_sources, Number(samples.zero.real), lambda j: Number(_claim(slots[j])))
        per_claim = heard.scaled(1 / (claims.real + _claim(slots[n_sources]) * rest_say))
        with emit.loop(n_sources) as j:
            error = _to_bins(per_claim.scaled(_claim(slots[j])) - slots[j], workspace.twiddles)
            with emit.loop(n_channels) as i:
                sums[j, i] = sums[j, i] + (error * samples[t, i].conjugate()).to_float(64)


def _claim(y: Number) -> Value:
    return y.square * y.square + LEAST_CLAIM


def _to_slots(x: Number, twiddles: Buffer) -> Number:
    """They come in an order of their own, which `_to_bins` undoes."""
    for stage in range(len(SPANS)):
        x = _butterfly(x, stage, twiddles) * _twiddle(stage, twiddles)
    return x


def _to_bins(x: Number, twiddles: Buffer) -> Number:
    for stage in reversed(range(len(SPANS))):
        x = _butterfly(x * _twiddle(stage, twiddles).conjugate(), stage, twiddles)
    return x.scaled(1 / SLOTS)


def _butterfly(x: Number, stage: int, twiddles: Buffer) -> Number:
    """(a, b) becomes (a + b, a - b)."""
    partners = Number(*(part.pick(lane ^ SPANS[stage] for lane in range(LANES)) for part in x.parts))
    return partners + x.scaled(twiddles.load(2, stage, 0, lanes=LANES))


def _twiddle(stage: int, twiddles: Buffer) -> Number:
    return Number(*(twiddles.load(part, stage, 0, lanes=LANES) for part in (0, 1)))
