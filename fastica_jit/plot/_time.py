"""The horizontal axis of a trace: seconds, the data's own index, or the numbers of the samples."""

from typing import Any, NamedTuple

import matplotlib.dates
import numpy as np

from .._backends.kinds import is_data_array, is_frame
from .._core.types import Array, Data


class TimeAxis(NamedTuple):
    times: Array
    """One for each row."""
    label: str
    are_dates: bool = False
    zone: Any = None

    @classmethod
    def of(cls, X: Data, n_rows: int, sfreq: float | None) -> "TimeAxis":
        if sfreq:
            return cls(np.arange(n_rows) / sfreq, "time (s)")
        index = X.index if is_frame(X) else X.get_index(X.dims[0]) if is_data_array(X) else None
        index = getattr(index, "to_timestamp", lambda: index)()  # periods, such as months
        if index is None or index.dtype.kind not in "iufmM" or not index.is_monotonic_increasing:
            return cls(np.arange(n_rows), "sample")
        if index.dtype.kind == "M":
            dates = matplotlib.dates.date2num(index.to_numpy("datetime64[us]"))
            return cls(dates, str(index.name or "time"), True, getattr(index, "tz", None))
        if index.dtype.kind == "m":
            return cls(index.total_seconds().to_numpy(), f"{index.name or 'time'} (s)")
        return cls(index.to_numpy(float), str(index.name or "sample"))

    def draw(self, ax: Any) -> None:
        ax.set_xlabel(self.label, parse_math=False)
        if self.times[-1] > self.times[0]:
            ax.set_xlim(self.times[0], self.times[-1])
        if self.are_dates:
            ticks = matplotlib.dates.AutoDateLocator(self.zone)
            ax.xaxis.set(
                major_locator=ticks, major_formatter=matplotlib.dates.ConciseDateFormatter(ticks, self.zone)
            )
