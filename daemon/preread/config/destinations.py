"""Where results go: by C-STORE, by STOW-RS, or as JSON to a webhook."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Discriminator, Field, SecretStr, Tag, model_validator

from preread.config.values import AeTitle, ClientTls, Flag, Host, Port, Seconds, Token
from preread.results.kinds import ObjectKind
from preread_inference.schema import Record


def _url(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or any(letter.isspace() for letter in url):
        raise ValueError("must be a URL that starts with http:// or https://")
    if parts.username is not None:
        raise ValueError("give the login as username and password, not in the URL")
    return url


Url = Annotated[str, AfterValidator(_url)]


class Recipient(Record):
    name: str = Field(min_length=1)
    timeout_seconds: Seconds = 30
    tls: ClientTls | None = None


class Archive(Recipient):
    """Takes DICOM objects."""

    objects: tuple[ObjectKind, ...] = Field(default=tuple(ObjectKind), min_length=1)
    forward_from: tuple[str, ...] = ()
    hold_until_found: Flag = False


class Destination(Archive):
    ae_title: AeTitle
    host: Host
    port: Port

    @property
    def address(self) -> str:
        return f"{self.ae_title}@{self.host}:{self.port}"


class OverHttp(Recipient):
    url: Url
    username: str | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.username) != bool(self.password) or (self.username and self.token):
            raise ValueError("give username and password, or token, or none of them")
        if self.tls and not self.url.lower().startswith("https"):
            raise ValueError("tls needs a URL that starts with https://")
        return self

    @property
    def address(self) -> str:
        """Without the path, which may be a webhook's secret."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc}"


class WebDestination(Archive, OverHttp):
    url: Url = Field(alias="dicomweb_url")


class Webhook(OverHttp):
    url: Url = Field(alias="webhook_url")
    signing_secret: Token | None = None


def _kind(value: object) -> str:
    if isinstance(value, dict):
        return "<webhook>" if "webhook_url" in value else "<web>" if "dicomweb_url" in value else "<dicom>"
    return (
        "<webhook>" if isinstance(value, Webhook) else "<web>" if isinstance(value, OverHttp) else "<dicom>"
    )


AnyDestination = Annotated[
    Annotated[Destination, Tag("<dicom>")]
    | Annotated[WebDestination, Tag("<web>")]
    | Annotated[Webhook, Tag("<webhook>")],
    Discriminator(_kind),
]
