"""uvicorn in a thread of the gateway. If it cannot listen, DICOM service goes on without it."""

import os
import socket
import threading
from typing import TYPE_CHECKING

import structlog

from preread.config import Web
from preread.loop import Loop
from preread.tls import server_context

if TYPE_CHECKING:
    import uvicorn

    from preread.gateway import Gateway

log = structlog.get_logger(__name__)

_TRY_AGAIN_SECONDS = 10.0
_FINISH_SECONDS = 3


def bound(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
        raise OSError(error.errno, f"cannot listen on {host}:{port}: {cause}") from None


class WebServer:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._settings: Web = gateway.config.web
        self._tls = server_context(self._settings.tls) if self._settings.tls else None
        self._server: uvicorn.Server | None = None
        self._thread: threading.Thread | None = None
        self._binder = Loop("web port", self._listen)
        self.fault: str | None = None

    @property
    def serving(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def start(self) -> None:
        self._listen()
        self._binder.start()

    def stop(self) -> None:
        self._binder.stop()
        if self._server and self._thread:
            self._server.should_exit = True
            self._thread.join(_FINISH_SECONDS + 1)

    def _listen(self) -> float:
        if self.serving:
            return _TRY_AGAIN_SECONDS
        try:
            port = bound(self._settings.host, self._settings.port)
        except OSError as error:
            if self.fault is None:
                log.error("no console, metrics or STOW-RS until this is mended", cause=error.strerror)
            self.fault = error.strerror
            return _TRY_AGAIN_SECONDS
        # Connections inherit it. Without it, each page waits 40 ms for an acknowledgement.
        port.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        import uvicorn

        from preread.web.app import application  # FastAPI is slow to import

        # Its access log would hold searches, and so patient ids.
        config = uvicorn.Config(
            application(self._gateway),
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            limit_concurrency=256,
            timeout_graceful_shutdown=_FINISH_SECONDS,
        )
        config.load()
        config.ssl = self._tls
        self._server, self.fault = uvicorn.Server(config), None
        self._thread = threading.Thread(target=self._server.run, args=([port],), name="web", daemon=True)
        self._thread.start()
        log.info("web port open", url=self._settings.url)
        return _TRY_AGAIN_SECONDS
