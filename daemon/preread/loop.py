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

    def __init__(
        self,
        name: str,
        step: Callable[[], float | None],
        patience_seconds: float = 120,
        on_stop: Callable[[], None] = lambda: None,
    ) -> None:
        self.name, self._step, self._patience_seconds, self._on_stop = name, step, patience_seconds, on_stop
        self._woken = threading.Event()
        self._busy_since: float | None = None
        self.stopping = self.failing = False
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    def stuck(self) -> bool:
        if self.stopping or self.thread.ident is None:
            return False
        since = self._busy_since
        return not self.thread.is_alive() or (
            since is not None and time.monotonic() - since > self._patience_seconds
        )

    def progressed(self) -> None:
        """For a step that may rightly take long."""
        self._busy_since = time.monotonic()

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
                return self._on_stop()
            self.progressed()
            try:
                delay, self.failing = self._step(), False
            except Exception:  # a full disk, say, must not end the thread
                log.exception("step failed; trying again", loop=self.name)
                delay, self.failing = _AFTER_ERROR_SECONDS, True
            self._busy_since = None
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
