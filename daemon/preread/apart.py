"""A process of our own that calls functions for us, one at a time. It ends when we do, however that is."""

import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, ParamSpec, TypeVar

from preread import logs
from preread_inference.errors import OperatorError, UnreadableImageError, unexpected

P = ParamSpec("P")
T = TypeVar("T")


class DiedError(Exception):
    """The process is gone. Start another."""


class Apart:
    def __init__(self, name: str, log_level: str) -> None:
        # Spawned, because a fork would copy the gateway's threads, locks and ledger.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, log_level), name=name, daemon=True)
        with theirs:
            self._process.start()

    def call(self, function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        self.begin(function, *arguments, **options)
        result: T = self.result()
        return result

    def begin(self, function: Callable[P, object], *arguments: P.args, **options: P.kwargs) -> None:
        with suppress(OSError):  # `result` will tell
            self._pipe.send((function, arguments, options))

    def has_result(self, within_seconds: float = 0) -> bool:
        return self._pipe.poll(within_seconds)

    def result(self) -> Any:
        try:
            value, error = self._pipe.recv()
        except (EOFError, OSError):
            raise DiedError from None
        if error:
            raise error
        return value

    def close(self) -> None:
        self._pipe.close()
        self._process.join(2)
        self.kill()

    def kill(self) -> None:
        self._process.kill()


def _serve(pipe: Connection, log_level: str) -> None:
    # A signal may reach the whole process group, but it is for our parent to say when we end.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    logs.configure(log_level)
    with suppress(EOFError, OSError):
        while True:
            pipe.send(_outcome(*pipe.recv()))


def _outcome(
    function: Callable[..., object], arguments: Any, options: Any
) -> tuple[object, Exception | None]:
    try:
        return function(*arguments, **options), None
    except (OperatorError, OSError, UnreadableImageError) as error:
        return None, error
    except Exception as error:  # its message may quote a header
        return None, UnreadableImageError(unexpected(error))
