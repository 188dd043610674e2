"""How often the data has been read, and the bar that shows it."""

import sys
import threading
import time
from typing import Any

from .forking import imported

QUIET_SECONDS = 2.0
LAYOUT = "ICA: {n:.2f} of at least {total} passes |{bar}| {elapsed}{postfix}"
STEP_LAYOUT = "step {}, change {:.0e}"


class Progress:
    """Back ends `count` rows, from any thread. With `show` left None, only a long job gets a bar."""

    def __init__(self, show: bool | None = False) -> None:
        self.rows_per_pass = 1
        self.layout = LAYOUT
        self.latest_step: tuple[int, float] | None = None
        """Its number and its turn."""
        self._show = show
        self._rows_read = 0
        self._started = time.monotonic()
        self._bar: Any = None
        self._lock = threading.Lock()

    @property
    def n_passes(self) -> float:
        return self._rows_read / self.rows_per_pass

    def count(self, n_rows: int) -> None:
        with self._lock:
            self._rows_read += n_rows
            if self._bar is None and self._bar_is_due():
                tqdm = imported("tqdm.auto").tqdm
                self._bar = tqdm(total=1, bar_format=self.layout, miniters=0, leave=False)
            if self._bar is not None:
                if self.latest_step:
                    self._bar.set_postfix_str(STEP_LAYOUT.format(*self.latest_step), refresh=False)
                self._bar.total = int(self.n_passes) + 1
                self._bar.update(self.n_passes - self._bar.n)

    def close(self) -> None:
        with self._lock:
            self._show = False
            if self._bar is not None:
                self._bar.close()
                self._bar = None

    def _bar_is_due(self) -> bool:
        if self._show is not None:
            return self._show
        if time.monotonic() - self._started < QUIET_SECONDS:
            return False
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
