"""How often the data has been read, and the line that says what a job is doing."""

import sys
import threading
import time
from typing import Any

from .forking import imported

QUIET_SECONDS = 2.0
READING, SCREENING, SOLVING, SECOND_LOOK = "reading", "screening", "solving", "second look"
WITH_SHARE = "ICA {desc}: {percentage:3.0f}% |{bar}| {elapsed}"
WITHOUT_SHARE = "ICA {desc} [{elapsed}]"


class Progress:
    """Back ends `count` rows, from any thread. With `show` left None, only a long job gets a line.

    Only the first pass is shown as a share, since nobody knows how many will follow.
    """

    def __init__(self, show: bool | None = False) -> None:
        self.rows_per_pass = 1
        self.first_pass = f"{READING}, first pass"
        self._phase = READING
        self._step: object = None
        self._show = show
        self._rows_read = 0
        self._started = time.monotonic()
        self._line: Any = None
        self._lock = threading.Lock()

    @property
    def n_passes(self) -> float:
        return self._rows_read / self.rows_per_pass

    def enter(self, phase: str, step: object = None) -> None:
        """The `step` is made into text only if it is shown."""
        self._phase, self._step = phase, step
        self.count(0)

    def count(self, n_rows: int) -> None:
        with self._lock:
            self._rows_read += n_rows
            if self._line is None and self._is_due():
                # In a notebook too: its widget would draw a bar where there is no share.
                self._line = imported("tqdm").tqdm(total=1, bar_format=" ", miniters=0, leave=False)
                self._line.start_t -= time.monotonic() - self._started
                self._describe()
                self._line.refresh()
            elif self._line is not None:
                self._describe()
                self._line.update(0)

    def close(self) -> None:
        with self._lock:
            self._show = False
            if self._line is not None:
                self._line.close()
                self._line = None

    def _describe(self) -> None:
        line = self._line
        line.n = min(self.n_passes, 1)
        if self._phase == READING and self.n_passes <= 1:
            line.bar_format, line.desc = WITH_SHARE, self.first_pass
        else:
            line.bar_format = WITHOUT_SHARE
            line.desc = f"{self._phase}: {self._step or f'{self.n_passes:.1f} passes'}"

    def _is_due(self) -> bool:
        if self._show is not None:
            return self._show
        if time.monotonic() - self._started < QUIET_SECONDS:
            return False
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
