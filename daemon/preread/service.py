"""The life of `preread run`: signals, and what systemd and `status` are told."""

import gc
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import structlog

from preread import gateway, systemd
from preread.config import Config
from preread.presence import BEAT_SECONDS, GatewayPresence
from preread_inference.errors import OperatorError

log = structlog.get_logger(__name__)

# A signal that lands on another thread does not end a longer wait.
_WAIT_SECONDS = 0.5


def serve(config: Config, source: Path) -> None:
    stop, reload = threading.Event(), threading.Event()
    for number, event in ((signal.SIGINT, stop), (signal.SIGTERM, stop), (signal.SIGHUP, reload)):
        signal.signal(number, lambda *_, event=event: event.set())
    file, told, told_at = GatewayPresence.path(config.data_dir), None, 0.0
    with gateway.running(config) as running:
        gc.freeze()  # pynetdicom runs a full collection twice a minute, which holds every thread still
        running.presence().publish(file)
        log.info(
            "listening", ae_title=config.listen.ae_title, host=config.listen.host, port=config.listen.port
        )
        systemd.notify(READY=1)
        while not stop.is_set():
            if reloading := reload.is_set():
                reload.clear()
                systemd.notify_reloading()
                _reload(running, source)
            presence = running.presence()
            if (
                reloading
                or presence != told
                or time.monotonic() - told_at > systemd.beat_seconds(BEAT_SECONDS)
            ):
                _tell(presence, told, file, ready=reloading)
                told, told_at = presence, time.monotonic()
            stop.wait(systemd.beat_seconds(_WAIT_SECONDS))
        systemd.notify(STOPPING=1)
        with suppress(OSError):
            file.unlink()


def _reload(running: gateway.Gateway, source: Path) -> None:
    try:
        running.reload(Config.from_toml(source))
    except (OperatorError, OSError) as error:
        running.config_fault = f"the reload was refused, and the old settings stay: {error}"
    if running.config_fault:
        log.error("not all settings are in use", cause=running.config_fault)
    else:
        log.info("reloaded")


def _tell(presence: GatewayPresence, before: GatewayPresence | None, file: Path, *, ready: bool) -> None:
    presence.publish(file)
    for fault in set(presence.stuck) - set(before.stuck if before else ()):
        log.error("the gateway needs a restart", cause=fault)
    faults = [*presence.stuck, *presence.hindered, presence.config_fault, presence.web_fault]
    systemd.notify(
        STATUS=next(filter(None, faults), f"listening as {presence.listening}"),
        **({} if presence.stuck else {"WATCHDOG": 1}) | ({"READY": 1} if ready else {}),
    )
