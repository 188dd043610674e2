"""tanh, exp and log as vector code. Numba's own are scalar calls, and would cost more than the products."""

import math

from .ir import Value


def polynomial(x: Value, *coefficients: float) -> Value:
    """Horner's rule, highest power first."""
    value = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


def _reduce(x: Value, unit: float) -> tuple[Value, Value]:
    """2^n and r, for x = n * unit + r with |r| <= unit / 2."""
    mantissa, bias = (52, 1023) if x.bits == 64 else (23, 127)
    # Adding this rounds to a whole number, and leaves n + bias in the lowest bits.
    rounder = 1.5 * 2.0**mantissa + bias
    rounded = x * (1 / unit) + rounder
    return rounded.shift_bits(mantissa), (rounded - rounder) * -unit + x


def tanh(x: Value) -> Value:
    """tanh x by the addition theorem on x = n ln(2) / 2 + r, with a single division."""
    flat = 20.0 if x.bits == 64 else 10.0
    power, r = _reduce(x.min(flat).max(-flat), math.log(2) / 2)
    r2 = r * r
    # tanh r = odd / even: a convergent of Lambert's continued fraction.
    if x.bits == 64:
        odd, even = r * polynomial(r2, 1 / 495, 4 / 33, 1), polynomial(r2, 1 / 10395, 2 / 99, 5 / 11, 1)
    else:
        odd, even = r * polynomial(r2, 1 / 15, 1), polynomial(r2, 2 / 5, 1)
    below, above = power - 1, power + 1
    return (below * even + above * odd) / (above * even + below * odd)


def rough_tanh(x: Value) -> Value:
    """Within 1e-6, in fewer instructions: the best rational function of its degrees for this clipping."""
    x = x.min(7.0).max(-7.0)
    square = x * x
    odd = x * polynomial(square, 3.9301036e-6, 2.27700923e-3, 0.123022067, 0.999995689)
    return odd / polynomial(square, 1.42352991e-4, 2.10722769e-2, 0.456340556, 1)


def exp(x: Value) -> Value:
    """exp x for x <= 0. It levels off far below rounding, because subnormal products are slow."""
    floor, degree = (-200.0, 12) if x.bits == 64 else (-50.0, 6)
    power, r = _reduce(x.max(floor), math.log(2))
    return power * polynomial(r, *(1 / math.factorial(n) for n in range(degree, -1, -1)))


def log(x: Value) -> Value:
    """log x for x > 0, as n log 2 + 2 atanh s, where x = 2^n (1 + s) / (1 - s) and |s| < 0.172."""
    n = (x * math.sqrt(2)).exponent()
    inverse_power, _ = _reduce(n * -1, 1.0)
    fraction = x * inverse_power
    s = (fraction - 1) / (fraction + 1)
    degree = 19 if x.bits == 64 else 9
    return n * math.log(2) + s * polynomial(s * s, *(2 / power for power in range(degree, 0, -2)))
