"""Let the two threads of an association sleep until there is work.

pynetdicom wakes both every millisecond, which costs a slice some 2 ms and an idle association 2% of a core.
pyproject.toml pins the minor version whose loops these overrides fit.
"""

import select
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Queue
from typing import Any

from pynetdicom import Association, evt

# Its timers, and whatever else we have not foreseen, are looked at this often.
_LONGEST_SLEEP_SECONDS = 0.5
_SHORT_SLEEP_SECONDS = 0.001
# PS3.8 9.2: no connection, and waiting for it to close.
_CLOSING_STATES = ("Sta1", "Sta13")


def sleep_until_needed(association: Association) -> None:
    dul, dimse = association.dul, association.dimse
    bell, ringer = socket.socketpair()
    ringer.setblocking(False)
    news = threading.Event()
    poll_transport, poll_messages = dul._is_transport_event, dimse.get_msg

    def ring() -> None:
        if threading.current_thread() is not dul:
            with suppress(OSError):
                ringer.send(b"!")

    def wait_for_transport() -> bool:
        connection = dul.socket.socket if dul.socket else None
        if dul.event_queue.empty() and not (isinstance(connection, ssl.SSLSocket) and connection.pending()):
            in_use = connection and dul.state_machine.current_state not in _CLOSING_STATES
            watched = [bell, connection] if connection and in_use else [bell]
            with suppress(OSError, ValueError):  # it was closed, which pynetdicom is about to notice
                seconds = _LONGEST_SLEEP_SECONDS if in_use else _SHORT_SLEEP_SECONDS
                if bell in select.select(watched, [], [], seconds)[0]:
                    bell.recv(4096)
        return poll_transport()

    def wait_for_message(block: bool = False) -> Any:
        if block:
            return poll_messages(block)
        if dimse.msg_queue.empty() and dul.to_user_queue.empty():
            # A request holds this thread still before it is sent, so that the answer is not taken from it.
            association._is_paused = True
            news.wait(_LONGEST_SLEEP_SECONDS)
            association._is_paused = False
        news.clear()
        return poll_messages(block) if association._reactor_checkpoint.is_set() else (None, None)

    def closed(_: object) -> None:
        dul._run_loop_delay = _SHORT_SLEEP_SECONDS
        bell.close()
        ringer.close()

    association.bind(evt.EVT_CONN_CLOSE, closed)
    _after_each_put(dul.to_provider_queue, ring)
    _after_each_put(dul.to_user_queue, news.set)
    _after_each_put(dimse.msg_queue, news.set)
    dul._is_transport_event = wait_for_transport  # type: ignore[method-assign]
    dimse.get_msg = wait_for_message  # type: ignore[method-assign]
    dul._run_loop_delay = 0


def _after_each_put(queue: "Queue[Any]", tell: Callable[[], None]) -> None:
    put = queue.put

    def put_and_tell(item: Any, block: bool = True, timeout: float | None = None) -> None:
        put(item, block, timeout)
        tell()

    queue.put = put_and_tell  # type: ignore[method-assign]
