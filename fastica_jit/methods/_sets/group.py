"""Group ICA (Calhoun, Adali, Pearlson and Pekar, 2001) with dual regression (Beckmann and others, 2009)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._api.fastica import fastica
from ..._api.steps import whitening
from ..._backends.opening import opened, opened_real
from ..._core import checks
from ..._core.types import Array, Data
from ..._prepare.preparing import find_outliers
from ..._result import ICAResult
from ..._result.archive import Saveable
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime

Subject = Data | Callable[[], Data]

MOST_COMPONENTS = 500
SUBJECT_COPIES, GROUP_COPIES = 3, 5
"""How many of each are held at most."""
KEPT = 3
"""Principal components per map that are kept of each subject, and of the group so far."""


@dataclass(frozen=True, eq=False)
class GroupICAResult(Saveable):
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
        return self._regress(_load(subject, "subject", len(self.maps), Runtime()))

    def transform(self, subject: Subject) -> Array:
        """A subject's own maps (n_voxels, k), from the regression of its data on its time courses."""
        data = _load(subject, "subject", len(self.maps), Runtime())
        return data @ np.linalg.pinv(self._regress(data)).T

    def _regress(self, data: Array) -> Array:
        outliers = _outliers(data, self.maps.shape[1], self.screen, Runtime())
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
    At most 500 components, and a subject must fit in `memory` three times over in float64, beside
    15 numbers for each voxel and component.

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
    k = checks.count("n_components", n_components)
    checks.within_limit("group_ica", "components", k, MOST_COMPONENTS, "Ask for fewer.")
    if isinstance(subjects, Iterator) or not hasattr(subjects, "__len__"):
        raise TypeError(
            "subjects is read twice, so it cannot be a one-shot iterator. Pass a list of functions."
        )
    if not len(subjects):
        raise ValueError("subjects is empty.")

    runtime = Runtime(workers, memory)

    def load(number: int, n_voxels: int | None) -> Array:
        return _load(subjects[number], f"subjects[{number}]", n_voxels, runtime, KEPT * k)

    def leading(data: Array) -> Array:
        """The leading principal components, at their own variances."""
        axes = whitening(data, workers=workers, memory=runtime.budget.left).first(KEPT * k)
        return (data - axes.mean) @ (axes.matrix.T * np.sqrt(axes.variances))

    def reduced(number: int, n_voxels: int | None) -> tuple[Array, Array]:
        data = load(number, n_voxels)
        left_out = _outliers(data, k, screen, runtime)
        if len(left_out):  # the other subjects still have a say in these voxels
            data[left_out] = np.delete(data, left_out, axis=0).mean(axis=0)
        components = leading(data)
        return components / np.linalg.norm(components), left_out  # no subject counts for more by its units

    group, outliers = reduced(0, None)
    for number in range(1, len(subjects)):
        components, left_out = reduced(number, len(group))
        group = leading(np.hstack([group, components]))
        outliers = np.union1d(outliers, left_out)
    checks.rank_suffices(k, group.shape[1], len(group))
    ica = fastica(group, k, screen=screen, workers=workers, memory=runtime.budget.left, **options)
    maps = ica.transform(group)
    skewness = (np.delete(maps, ica.outliers, axis=0) ** 3).sum(axis=0)
    maps *= np.where(skewness < 0, -1, 1)
    outliers = np.union1d(outliers, ica.outliers)
    courses = [_time_courses(maps, load(number, len(maps)), outliers) for number in range(len(subjects))]
    return GroupICAResult(maps, courses, replace(ica, outliers=outliers), screen)


def _outliers(data: Array, k: int, screen: bool, runtime: Runtime) -> Array:
    with opened(data, runtime.inner()) as recording:
        return find_outliers(recording, k, screen)


def _load(subject: Subject, name: str, n_voxels: int | None, runtime: Runtime, n_kept: int = 0) -> Array:
    """Less each voxel's mean. Room is reserved for it, and for a group with `n_kept` columns."""
    with opened_real(subject() if callable(subject) else subject, runtime, name) as recording:
        if n_voxels not in (None, recording.n_rows):
            raise ValueError(f"{name} has {recording.n_rows:,} rows, not {n_voxels:,}. Rows must be voxels.")
        per_voxel = SUBJECT_COPIES * recording.width + GROUP_COPIES * n_kept
        runtime.budget.reserve(8 * recording.n_rows * per_voxel, f"Holding {name}")
        data = recording.take(np.arange(recording.n_rows)).astype(np.float64, copy=False)
        if len(data) < recording.n_rows:
            raise ValueError(f"{name} has masked voxels. Select the same voxels for all subjects first.")
        is_finite = np.isfinite(data).all(axis=1)
        if not is_finite.all():
            voxel = int(is_finite.argmin())
            raise ValueError(f"In {name}: {recording.non_finite_error(voxel, data[voxel])}")
    data -= data.mean(axis=1, keepdims=True)
    return data


def _time_courses(maps: Array, data: Array, outliers: Array) -> Array:
    """Centring the maps on the other voxels stands in for an intercept."""
    regressors = maps - np.delete(maps, outliers, axis=0).mean(axis=0)
    regressors[outliers] = 0
    return np.linalg.solve(regressors.T @ regressors, regressors.T @ data).T
