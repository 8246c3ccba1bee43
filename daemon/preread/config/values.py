"""The kinds of value that several tables share."""

import ipaddress
import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, IPvAnyNetwork, SecretStr, model_validator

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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,}", token.get_secret_value()):
        raise ValueError("must be 16 or more ASCII characters without spaces: try `openssl rand -hex 24`")
    return token


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, Field(pattern=r"^[\w.:%-]+$")]
Port = Annotated[int, Field(strict=True, ge=1, le=65535)]
Count = Annotated[int, Field(strict=True, ge=1)]
Span = Annotated[float, Field(strict=True, ge=0)]
Seconds = Annotated[float, Field(strict=True, gt=0)]
Flag = Annotated[bool, Field(strict=True)]
Network = Annotated[IPvAnyNetwork, BeforeValidator(_network)]
Token = Annotated[SecretStr, AfterValidator(_token)]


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
