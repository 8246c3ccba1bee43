"""The configuration file. conf/preread.toml describes each key."""

import ipaddress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    IPvAnyNetwork,
    SecretStr,
    field_validator,
    model_validator,
)

from preread.results.kinds import ObjectKind
from preread_inference import analyses, views
from preread_inference.bundle import Bundle
from preread_inference.reader import choose_bundles
from preread_inference.runtime import Device
from preread_inference.schema import LocalPath, Record


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable() and "\\" not in title):
        raise ValueError("an AE title is 1 to 16 ASCII characters, without a backslash")
    return title


def _network(value: object) -> object:
    """People write their own address with the network's prefix length, and mean the network."""
    try:
        return ipaddress.ip_network(value.strip() if isinstance(value, str) else "", strict=False)
    except ValueError:
        raise ValueError("must be an address such as 10.1.2.3, or a network such as 10.1.2.0/24") from None


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, Field(pattern=r"^[\w.:%-]+$")]
Port = Annotated[int, Field(strict=True, ge=1, le=65535)]
Count = Annotated[int, Field(strict=True, ge=1)]
Span = Annotated[float, Field(strict=True, ge=0)]
Seconds = Annotated[float, Field(strict=True, gt=0)]


class Mode(StrEnum):
    SEND = "send"
    SHADOW = "shadow"
    OFF = "off"


class Sender(Record):
    ae_title: AeTitle
    network: Annotated[IPvAnyNetwork, BeforeValidator(_network)]


class ServerTls(Record):
    certificate: LocalPath
    key: LocalPath
    client_ca: LocalPath | None = None


class ClientTls(Record):
    ca: LocalPath | None = None
    certificate: LocalPath | None = None
    key: LocalPath | None = None
    server_name: Host | None = None

    @model_validator(mode="after")
    def _certificate_has_a_key(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("give both certificate and key, or neither")
        return self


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
    allow_all_senders: bool = Field(default=False, strict=True)
    tls: ServerTls | None = None

    @model_validator(mode="after")
    def _is_open_only_by_choice(self) -> Self:
        if self.senders and self.allow_all_senders:
            raise ValueError("give [[listen.senders]] or allow_all_senders, not both")
        if not (_is_loopback(self.host) or self.senders or self.allow_all_senders):
            raise ValueError(
                "other hosts can reach this address: list them as [[listen.senders]], "
                "or set allow_all_senders = true"
            )
        return self


class Storage(Record):
    min_free_mb: Count = 1000
    images_hours: Span = 72
    results_days: Span = 14
    patient_days: Span = 90


class Destination(Record):
    name: str = Field(min_length=1)
    ae_title: AeTitle
    host: Host
    port: Port
    objects: tuple[ObjectKind, ...] = Field(default=tuple(ObjectKind), min_length=1)
    timeout_seconds: Seconds = 30
    tls: ClientTls | None = None


class Queue(Record):
    broker_url: SecretStr | None = None
    broker_ca: LocalPath | None = None
    workers: Count = 2
    max_attempts: Count = 3
    lease_seconds: Seconds = 10
    job_timeout_seconds: Seconds = 300

    @field_validator("broker_url")
    @classmethod
    def _is_redis(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        if not url.get_secret_value().startswith(("redis://", "rediss://", "redis+socket://")):
            raise ValueError("must start with redis://, rediss:// or redis+socket://")
        try:
            parts = urlsplit(url.get_secret_value())
            host, _ = parts.hostname, parts.port
        except ValueError:  # its message would quote a part of the password
            raise ValueError("not a valid URL: percent-encode /, ?, # and brackets in the password") from None
        if host and not (_is_loopback(host) or parts.password):
            raise ValueError("a Redis on another host needs a password: redis://:PASSWORD@HOST:6379/0")
        return url

    @model_validator(mode="after")
    def _authority_is_used(self) -> Self:
        if self.broker_ca and not self.broker_uses_tls:
            raise ValueError("broker_ca needs a broker_url that starts with rediss://")
        return self

    @property
    def broker_uses_tls(self) -> bool:
        return self.broker_url is not None and self.broker_url.get_secret_value().startswith("rediss://")


class AnalysisSettings(Record):
    mode: Mode | None = None
    bundle: LocalPath | None = None


class Config(Record):
    data_dir: LocalPath
    device: Device = Device.AUTO
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    view_bundle: LocalPath | None = None
    listen: Listen = Listen()
    destinations: tuple[Destination, ...] = ()
    storage: Storage = Storage()
    queue: Queue = Queue()
    analyses: dict[str, AnalysisSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_are_known_and_distinct(self) -> Self:
        for name in self.analyses.keys() - analyses.installed().keys():
            raise ValueError(
                f"analyses.{name}: unknown analysis; there are {', '.join(analyses.installed())}"
            )
        for name, analysis in analyses.installed().items():
            if self._settings(name).mode in (Mode.SEND, Mode.SHADOW) and self._is_off(name):
                raise ValueError(f"analyses.{name}: it needs {analysis.follows}, which is off")
        names = [destination.name for destination in self.destinations]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise ValueError(f"destinations[{index}].name: '{name}' is used twice")
        return self

    def bundles(self) -> dict[str, Bundle]:
        """Those of the view classifier and of every analysis that is not off."""
        names = [name for name in analyses.installed() if not self._is_off(name)]
        folders: dict[str, Path | None] = {name: self._settings(name).bundle for name in names}
        folders[views.NAME] = self.view_bundle
        return choose_bundles(names, {name: folder for name, folder in folders.items() if folder})

    def modes(self, bundles: dict[str, Bundle]) -> dict[str, Mode]:
        return {
            name: self._settings(name).mode or (Mode.SEND if bundle.manifest.reached_floor else Mode.SHADOW)
            for name, bundle in bundles.items()
            if name != views.NAME
        }

    def _is_off(self, name: str) -> bool:
        follows = analyses.installed()[name].follows
        return self._settings(name).mode is Mode.OFF or (follows is not None and self._is_off(follows))

    def _settings(self, analysis: str) -> AnalysisSettings:
        return self.analyses.get(analysis, AnalysisSettings())
