"""A thread that sleeps until there is work."""

import threading
import time
from collections.abc import Callable, Sequence

import structlog

log = structlog.get_logger(__name__)

_AFTER_ERROR_SECONDS = 2.0
_STOP_SECONDS = 2.0


class Loop:
    """Calls `step` when woken, and after the seconds that it returned. None means only when woken."""

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._step = step
        self._woken = threading.Event()
        self.stopping = False
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self.thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        stop_all([self])

    def _run(self) -> None:
        while True:
            self._woken.clear()
            if self.stopping:
                return
            try:
                delay = self._step()
            except Exception:  # a full disk, say, must not end the thread
                log.exception("step failed; trying again", loop=self.thread.name)
                delay = _AFTER_ERROR_SECONDS
            self._woken.wait(delay)


def stop_all(loops: Sequence[Loop]) -> None:
    """A loop that is stuck, as on a silent peer, is left behind."""
    deadline = time.monotonic() + _STOP_SECONDS
    for loop in loops:
        loop.stopping = True
        loop.wake()
    for loop in loops:
        if loop.thread.is_alive():
            loop.thread.join(max(0, deadline - time.monotonic()))
