"""The small problems of a batch, in stacks for the compiled fit."""

from collections import defaultdict
from typing import Any

import numpy as np

from .._backends.arrays import ArrayRecording
from .._backends.problems import is_plain
from .._core.types import Array
from .._runtime.runtime import Runtime
from .compiled import Problems, is_small, stack_size


def chunks_of(problems: Any, p: int, runtime: Runtime) -> list[Array]:
    """The numbers of the problems in each. Those that are in none take the way of a single fit."""
    groups: dict[object, Any] = defaultdict(list)
    if is_plain(problems, 3):
        groups[_kind_of(problems[0], p, runtime)] = range(len(problems))
    else:
        for index, problem in enumerate(problems):
            groups[_kind_of(problem, p, runtime)].append(index)
    groups.pop(None, None)
    chunks = []
    for members in groups.values():
        n_chunks = -(-len(members) // stack_size(*problems[members[0]].shape))
        chunks += np.array_split(np.array(members), n_chunks)
    return chunks


def stack_of(problems: Any, chunk: Array, runtime: Runtime) -> Problems:
    """A view of the rows, if they are in one stack of float64."""
    if isinstance(problems, np.ndarray):
        rows = problems[chunk[0] : chunk[-1] + 1]
        lengths = np.full(len(chunk), problems.shape[1])
    else:
        members = [problems[index] for index in chunk.tolist()]
        lengths = np.array([len(member) for member in members])
        rows = np.zeros((len(chunk), lengths.max(), members[0].shape[1]))
        for padded, member in zip(rows, members):
            padded[: len(member)] = member
    return Problems.like(ArrayRecording(problems[chunk[0]], runtime), rows, lengths)


def _kind_of(problem: Any, p: int, runtime: Runtime) -> object:
    """Those of one type, and within a factor of two in length, share a stack. None is for the others."""
    if not is_plain(problem, 2) or problem.dtype.kind == "c":
        return None
    n, width = problem.shape
    if width != p or not is_small(runtime, n, p):
        return None
    return problem.dtype, n.bit_length()
