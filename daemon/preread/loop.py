"""A thread that sleeps until there is work."""

import threading
from collections.abc import Callable

import structlog

log = structlog.get_logger(__name__)

_AFTER_ERROR_SECONDS = 2.0


class Loop:
    """Calls `step` when woken, and after the seconds that it returned. None means only when woken."""

    def __init__(self, name: str, step: Callable[[], float | None]) -> None:
        self._step = step
        self._woken = threading.Event()
        self.stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def stop(self, timeout_seconds: float = 10) -> None:
        self.stopping = True
        self.wake()
        self._thread.join(timeout_seconds)

    def _run(self) -> None:
        while True:
            self._woken.clear()
            if self.stopping:
                return
            try:
                delay = self._step()
            except Exception:  # a full disk, say, must not end the thread
                log.exception("step failed; trying again", loop=self._thread.name)
                delay = _AFTER_ERROR_SECONDS
            self._woken.wait(delay)
