"""The two ports that preread listens on."""

from typing import Self

from pydantic import model_validator

from preread.config.values import (
    AeTitle,
    Count,
    Flag,
    Host,
    Network,
    Port,
    Seconds,
    ServerTls,
    Token,
    is_loopback,
)
from preread_inference.schema import Record


class Sender(Record):
    ae_title: AeTitle
    network: Network


class Listen(Record):
    ae_title: AeTitle = "PREREAD"
    host: Host = "127.0.0.1"
    port: Port = 11112
    quiet_seconds: Seconds = 10
    idle_seconds: Seconds = 120
    max_associations: Count = 64
    max_object_mb: Count = 4000
    whole_series_senders: tuple[AeTitle, ...] = ()
    senders: tuple[Sender, ...] = ()
    allow_all_senders: Flag = False
    tls: ServerTls | None = None

    @model_validator(mode="after")
    def _is_open_only_by_choice(self) -> Self:
        if self.senders and self.allow_all_senders:
            raise ValueError("give [[listen.senders]] or allow_all_senders, not both")
        if not (is_loopback(self.host) or self.senders or self.allow_all_senders):
            raise ValueError(
                "other hosts can reach this address: list them as [[listen.senders]], "
                "or set allow_all_senders = true"
            )
        return self


class WebSender(Record):
    name: AeTitle
    token: Token


class Web(Record):
    host: Host = "127.0.0.1"
    port: Port = 11180
    console: Flag = True
    idle_minutes: Count = 30
    senders: tuple[WebSender, ...] = ()
    tls: ServerTls | None = None

    @model_validator(mode="after")
    def _carries_no_secret_in_the_clear(self) -> Self:
        if (self.console or self.senders) and not (is_loopback(self.host) or self.tls):
            raise ValueError(
                "passwords and patient data would cross the network: add [web.tls], "
                "or set console = false to serve only metrics"
            )
        return self

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"
