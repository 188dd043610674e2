"""What the steps so far have shown of each component's own block of the Hessian.

A loss that is a sum over components has one k x k block for each, and one pass gives every block a secant
of its own (Griewank and Toint, 1982). Each secant makes a symmetric correction u r' + r u'. Powell's update
has u along the step. Here u is the part of the step that earlier ones have left unexplored, as in a Kalman
filter (Hennig and Kiefel, 2013), so that a new secant does not undo the old ones.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from .._core.types import Array
from .jit import inner, kernel
from .vectors import add_multiple, dot

MEMORY = 8
KEPT, FADING = 0.9, 3.0
"""The blocks change along the way. So the trust in a secant falls with each step, and with each radian."""


class Secants(NamedTuple):
    u: Array
    r: Array
    """Both (k, MEMORY, k)."""
    trust: Array

    @classmethod
    def none(cls, k: int) -> Self:
        u, r = np.zeros((2, k, MEMORY, k), np.float32)
        return cls(u, r, np.zeros((k, MEMORY), np.float32))

    def forget(self, components: Array) -> None:
        for array in self:
            array[components] = 0


@inner
def add_learnt(secants: Secants, i: int, factor: float, vector: Array, out: Array) -> None:
    """out += factor * (block i @ vector)."""
    for slot in range(MEMORY):
        u, r = secants.u[i, slot], secants.r[i, slot]
        add_multiple(factor * dot(r, vector), u, out)
        add_multiple(factor * dot(u, vector), r, out)


@kernel
def learn(secants: Secants, slot: int, step: Array, surprise: Array, least_step: float) -> None:
    """Replace one secant, so that block i takes step[i] to surprise[i], which is overwritten.

    A row that has moved less than `least_step` shows mostly rounding, and changes its block little.
    """
    for i in range(len(step)):
        s, miss, trust = step[i], surprise[i], secants.trust[i]
        u, r = secants.u[i, slot], secants.r[i, slot]
        fade = KEPT * math.exp(-FADING * math.sqrt(dot(s, s)))
        trust[slot] = 0
        for j in range(len(s)):
            u[j], r[j] = s[j], 0
        add_learnt(secants, i, -1.0, s, miss)
        for other in range(MEMORY):
            trust[other] *= fade
            add_multiple(-trust[other] * dot(secants.u[i, other], s), secants.u[i, other], u)
        trust[slot] = 1
        scale = 1 / math.sqrt(abs(dot(u, s)) + least_step**2)
        along = dot(miss, s) * scale**2 / 2
        for j in range(len(s)):
            u[j] *= scale
            r[j] = miss[j] * scale - along * u[j]
