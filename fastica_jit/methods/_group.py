"""Group ICA (Calhoun, Adali, Pearlson and Pekar, 2001) with dual regression (Beckmann and others, 2009)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _checks
from .._api import fastica
from .._backends.runtime import Memory
from .._fit import opened
from .._result import ICAResult
from .._steps import whitening
from .._types import Array, Data
from ._shared import within_limit

Subject = Data | Callable[[], Data]

MOST_COMPONENTS = 500
KEPT = 3
"""Principal components per map that are kept of each subject, and of the group so far."""


@dataclass(frozen=True, eq=False)
class GroupICAResult:
    """The answer of `group_ica`.

    Attributes
    ----------
    maps : ndarray of shape (n_voxels, k)
        The shared maps, with zero mean, unit variance and their longer tail positive.
    time_courses : list of ndarrays of shape (n_times, k)
        Each subject's, from the regression of its data on the maps.
    ica : ICAResult
        The ICA of the reduced group data, which says whether it converged and which maps are noise.
    """

    maps: Array
    time_courses: list[Array]
    ica: ICAResult

    def time_courses_of(self, subject: Subject) -> Array:
        """The time courses (n_times, k) of any subject (n_voxels, n_times)."""
        return _time_courses(self.maps, _load(subject, "subject", len(self.maps), None))

    def transform(self, subject: Subject) -> Array:
        """A subject's own maps (n_voxels, k), from the regression of its data on its time courses."""
        data = _load(subject, "subject", len(self.maps), None)
        return data @ np.linalg.pinv(_time_courses(self.maps, data)).T


def group_ica(
    subjects: Sequence[Subject],
    n_components: int,
    *,
    workers: int | None = None,
    memory: Memory = None,
    **options: Any,
) -> GroupICAResult:
    """Spatial ICA of several subjects, as in fMRI, with one subject in memory at a time.

    Maps that the subjects share can be identified up to order and scale, whatever their time courses.
    What one subject has alone is treated as noise, and each voxel's mean over time is discarded.
    At most 500 components, and a subject must fit in `memory` three times over in float64.

    Parameters
    ----------
    subjects : sequence of data of shape (n_voxels, n_times)
        The voxels are the samples, and must agree; the lengths may differ. An item may be a file's
        dataset, or a function that loads the subject. Each is read twice.
    n_components : int
    workers, memory, **options
        As for `fastica`.

    Returns
    -------
    GroupICAResult

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> maps = rng.exponential(size=(2000, 3))
    >>> found = group_ica([maps @ rng.normal(size=(3, times)) for times in (20, 30)], 3)
    >>> found.maps.shape, [courses.shape for courses in found.time_courses]
    ((2000, 3), [(20, 3), (30, 3)])
    """
    k = _checks.count("n_components", n_components)
    within_limit("group_ica", "components", k, MOST_COMPONENTS, "Ask for fewer.")
    if isinstance(subjects, Iterator) or not hasattr(subjects, "__len__"):
        raise TypeError(
            "subjects is read twice, so it cannot be a one-shot iterator. Pass a list of functions."
        )
    if not len(subjects):
        raise ValueError("subjects is empty.")

    def leading(data: Array) -> Array:
        """The leading principal components, at their own variances."""
        axes = whitening(data, workers=workers, memory=memory).first(KEPT * k)
        return (data - axes.mean) @ (axes.matrix.T * np.sqrt(axes.variances))

    group = None
    for number in range(len(subjects)):
        reduced = leading(
            _load(subjects[number], f"subjects[{number}]", None if group is None else len(group), memory)
        )
        reduced /= np.linalg.norm(reduced)  # so that no subject counts for more by its units
        group = reduced if group is None else leading(np.hstack([group, reduced]))
    assert group is not None
    _checks.rank_suffices(k, group.shape[1], len(group))
    ica = fastica(group[:, :k], k, workers=workers, memory=memory, **options)
    maps = ica.transform(group[:, :k])
    maps *= np.where((maps**3).sum(axis=0) < 0, -1, 1)
    courses = [
        _time_courses(maps, _load(subjects[i], f"subjects[{i}]", len(maps), memory))
        for i in range(len(subjects))
    ]
    return GroupICAResult(maps, courses, ica)


def _load(subject: Subject, name: str, n_voxels: int | None, memory: Memory) -> Array:
    with opened(
        subject() if callable(subject) else subject, memory=memory, progress=False, name=name
    ) as source:
        if n_voxels not in (None, source.n_rows):
            raise ValueError(f"{name} has {source.n_rows:,} rows, not {n_voxels:,}. Rows must be voxels.")
        source.require(24 * source.n_rows * source.width, f"Holding {name}")
        data = source.take(np.arange(source.n_rows)).astype(np.float64, copy=False)
        if len(data) < source.n_rows:
            raise ValueError(f"{name} has masked voxels. Select the same voxels for all subjects first.")
        if not (is_finite := np.isfinite(data).all(axis=1)).all():
            raise ValueError(
                f"In {name}: {source.non_finite_error(int(is_finite.argmin()), data[is_finite.argmin()])}"
            )
    data -= data.mean(axis=1, keepdims=True)
    return data


def _time_courses(maps: Array, data: Array) -> Array:
    """The maps have zero mean, so the regression needs no intercept."""
    return np.linalg.solve(maps.T @ maps, maps.T @ data).T
