"""Group ICA (Calhoun, Adali, Pearlson and Pekar, 2001) with dual regression (Beckmann and others, 2009)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _checks
from .._api import fastica
from .._backends.runtime import Memory
from .._fit import opened
from .._prepare.stage import prepare_up_to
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
        Its `outliers` are the voxels that were left out, in any subject.
    screen : bool
        As given. It applies to further subjects too.
    """

    maps: Array
    time_courses: list[Array]
    ica: ICAResult
    screen: bool = True

    def time_courses_of(self, subject: Subject) -> Array:
        """The time courses (n_times, k) of any subject (n_voxels, n_times)."""
        return self._regress(_load(subject, "subject", len(self.maps), None))

    def transform(self, subject: Subject) -> Array:
        """A subject's own maps (n_voxels, k), from the regression of its data on its time courses."""
        data = _load(subject, "subject", len(self.maps), None)
        return data @ np.linalg.pinv(self._regress(data)).T

    def _regress(self, data: Array) -> Array:
        outliers = _outliers(data, self.maps.shape[1], self.screen, None, None)
        return _time_courses(self.maps, data, np.union1d(outliers, self.ica.outliers))


def group_ica(
    subjects: Sequence[Subject],
    n_components: int,
    *,
    screen: bool = True,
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
    screen, workers, memory, **options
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

    def reduced(number: int, n_voxels: int | None) -> tuple[Array, Array]:
        data = _load(subjects[number], f"subjects[{number}]", n_voxels, memory)
        left_out = _outliers(data, k, screen, workers, memory)
        if len(left_out):  # the other subjects still have a say in these voxels
            data[left_out] = np.delete(data, left_out, axis=0).mean(axis=0)
        components = leading(data)
        return components / np.linalg.norm(components), left_out  # no subject counts for more by its units

    group, outliers = reduced(0, None)
    for number in range(1, len(subjects)):
        components, left_out = reduced(number, len(group))
        group, outliers = leading(np.hstack([group, components])), np.union1d(outliers, left_out)
    _checks.rank_suffices(k, group.shape[1], len(group))
    ica = fastica(group, k, screen=screen, workers=workers, memory=memory, **options)
    maps = ica.transform(group)
    maps *= np.where((np.delete(maps, ica.outliers, axis=0) ** 3).sum(axis=0) < 0, -1, 1)
    outliers = np.union1d(outliers, ica.outliers)
    courses = [
        _time_courses(maps, _load(subjects[number], f"subjects[{number}]", len(maps), memory), outliers)
        for number in range(len(subjects))
    ]
    return GroupICAResult(maps, courses, replace(ica, outliers=outliers), screen)


def _outliers(data: Array, k: int, screen: bool, workers: int | None, memory: Memory) -> Array:
    with opened(data, workers, memory, progress=False) as source:
        return prepare_up_to(source, k, screen).outliers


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


def _time_courses(maps: Array, data: Array, outliers: Array) -> Array:
    """Centring the maps on the other voxels stands in for an intercept."""
    regressors = maps - np.delete(maps, outliers, axis=0).mean(axis=0)
    regressors[outliers] = 0
    return np.linalg.solve(regressors.T @ regressors, regressors.T @ data).T
