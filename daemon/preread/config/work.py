"""What is done with a study, by whom, and for how long it is kept."""

from enum import StrEnum
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from preread.config.values import Count, Flag, Seconds, Span, is_loopback
from preread_inference.schema import LocalPath, Record

Urgency = Literal["urgent", "normal", "low"]


class Mode(StrEnum):
    SEND = "send"
    SHADOW = "shadow"
    OFF = "off"


class Storage(Record):
    min_free_mb: Count = 1000
    images_hours: Span = 72
    results_days: Span = 14
    patient_days: Span = 90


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
        if host and not (is_loopback(host) or parts.password):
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


class Rule(Record):
    name: str = Field(min_length=1)
    senders: tuple[str, ...] | None = Field(default=None, min_length=1)
    stations: tuple[str, ...] | None = Field(default=None, min_length=1)
    modalities: tuple[str, ...] | None = Field(default=None, min_length=1)
    older_than_days: Span | None = None
    analyses: tuple[str, ...] | None = None
    destinations: tuple[str, ...] | None = None
    priority: Urgency | None = None
    shadow: Flag | None = None

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if (self.analyses, self.destinations, self.priority, self.shadow) == (None,) * 4:
            raise ValueError("the rule does nothing: give analyses, destinations, priority or shadow")
        return self


class Learning(Record):
    keep_cases: Flag = False
    sample_share: float = Field(default=0.05, strict=True, ge=0, le=1)
    organization: str = Field(default="Not stated", pattern=r"^[^\\\x00-\x1f]{1,64}$")
