"""Operations on the short rows of small matrices. As routines they take no time to compile.

A *padded* matrix is float64, with zeros to the right of its entries up to a whole number of vectors.
"""

from ..ir import Buffer, Emitter, Value, routine


@routine
def clear(emit: Emitter, out: Buffer) -> None:
    with emit.loop(out.shape[0]) as i, emit.loop(out.shape[1]) as j:
        out.store(j.like(0), i, j)


@routine
def copy(emit: Emitter, source: Buffer, out: Buffer) -> None:
    """As far as both matrices reach."""
    height, width = (mine.min(theirs) for mine, theirs in zip(source.shape, out.shape))
    with emit.loop(height) as i, emit.loop(width) as j:
        out.store(source.load(i, j), i, j)


@routine
def overlap(emit: Emitter, a: Buffer, i: Value, b: Buffer, j: Value) -> Value:
    """a[i] @ b[j], for padded matrices."""
    total = a.variable(0.0, a.lanes)
    with emit.loop(a.shape[1], a.lanes) as column:
        total.add_product(a.load(i, column, lanes=a.lanes), b.load(j, column, lanes=a.lanes))
    return total.fold()


@routine
def combine(emit: Emitter, kept: Value, out: Buffer, i: Value, factor: Value, a: Buffer, j: Value) -> None:
    """out[i] = kept * out[i] + factor * a[j], for padded matrices."""
    with emit.loop(out.shape[1], out.lanes) as column:
        own, added = out.load(i, column, lanes=out.lanes), a.load(j, column, lanes=out.lanes)
        out.store(own * kept + added * factor, i, column)


@routine
def scale(emit: Emitter, factor: Value, out: Buffer, i: Value) -> None:
    """out[i] *= factor, for a padded matrix."""
    with emit.loop(out.shape[1], out.lanes) as column:
        out.store(out.load(i, column, lanes=out.lanes) * factor, i, column)


@routine
def turn(emit: Emitter, cosine: Value, sine: Value, out: Buffer, i: Value, j: Value) -> None:
    """Turn row i of a padded matrix towards row j, and that one away from it."""
    with emit.loop(out.shape[1], out.lanes) as column:
        first, second = (out.load(row, column, lanes=out.lanes) for row in (i, j))
        out.store(first * cosine + second * sine, i, column)
        out.store(second * cosine - first * sine, j, column)


@routine
def peak(emit: Emitter, a: Buffer, i: Value) -> Value:
    """max |a[i]|, for a padded matrix."""
    largest = a.variable(0.0, a.lanes)
    with emit.loop(a.shape[1], a.lanes) as column:
        largest.set(largest.max(abs(a.load(i, column, lanes=a.lanes))))
    return largest.fold(Value.max)
