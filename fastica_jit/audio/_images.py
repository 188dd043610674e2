"""From filters that separate, at any scale, to each source as a microphone heard it: its image.

Filters have the shape (bins, sources, axes), and a microphone is one such row, in white coordinates.
"""

import numpy as np

from .._core.linalg import NEVER_ZERO, squared_lengths
from .._core.types import Array
from .._kernels.sets import wiener
from .._kernels.sets.numbers import LANES, Numbers
from ..methods._sets.stack import Stack, times

MASK_ERROR = 0.1
"""A bin takes d / (d + MASK_ERROR) of the masks' correction, where d is its power over the microphone's."""
MOST_ECHO = 0.2
"""As a share of the microphone's power. What the sources leave is a voice of its own if it has more."""
STEADY_NOISE = 0.85 * np.pi / 4
"""It is a noise if E[|y|]^2 / E[|y|^2] exceeds this. Gaussian noise has pi / 4, and echoes about 0.5."""


def leaves_an_echo(microphone: Array, stack: Stack, w: Numbers) -> bool:
    """Whether what the sources leave of it is theirs too. Spare axes let a filter cancel part of its own."""
    if w.values.shape[1] == stack.n_channels:
        return False
    rest = microphone - _scaled(microphone, stack, w).sum(axis=1, keepdims=True)
    powers = stack.powers(stack.spread(rest), np.arange(stack.n_blocks)).of_samples
    power = powers.mean(axis=1).sum()
    steady_power = np.sum(np.sqrt(powers).mean(axis=1) ** 2)
    return bool(power < MOST_ECHO * squared_lengths(microphone).sum() and steady_power < STEADY_NOISE * power)


def images_at(microphone: Array, stack: Stack, w: Numbers, with_echo: bool) -> Array:
    """Each source is scaled to its part in the microphone, and then moved toward what masks make of it.

    That mends bins where the filters separate little or swap the sources, as in the bass or under a tone.
    `with_echo` shares the rest out as well, which takes a second move.
    """
    size = np.linalg.norm(microphone, axis=2, keepdims=True) + NEVER_ZERO
    images = _scaled(microphone, stack, w) / size
    for _ in range(1 + with_echo):
        rest = microphone / size - images.sum(axis=1, keepdims=True)
        corrections = _corrections(stack, np.concatenate([images, rest], axis=1), float(not with_echo))
        power = squared_lengths(corrections).sum(axis=1)[:, None, None]
        images += corrections * (power / (power + MASK_ERROR))
    return images * size


def _scaled(microphone: Array, stack: Stack, w: Numbers) -> Array:
    return times(microphone, stack.gather(stack.pseudo_inverse(w))).mT * stack.gather(w)


def _corrections(stack: Stack, outputs: Array, rest_say: float) -> Array:
    """For all `outputs` but the last, which is the rest."""
    _, k, m = outputs.shape
    w, sums, twiddles = stack.spread(outputs), stack.zeros(k - 1, m, stack.n_lanes), wiener.twiddles()

    def add(span: tuple[int, int]) -> None:
        filters, slots = (stack.zeros(*shape, LANES, dtype=np.float32) for shape in ((k, m), (k,)))
        wiener.add_corrections(*span, stack.z, w, rest_say, wiener.Workspace(filters, slots, twiddles), sums)

    stack.runtime.each(add, stack.block_spans)
    return stack.gather(sums) / stack.n_samples
