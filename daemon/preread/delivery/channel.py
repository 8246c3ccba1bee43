"""The seam between a courier and the three ways to reach a destination."""

from pathlib import Path
from typing import Any, Protocol

from preread.config import AnyDestination, Destination, WebDestination

Parcel = Path | dict[str, Any]
"""A DICOM file, or a webhook's event."""


class NotStoredError(Exception):
    """The destination does not have the object. Try again later."""


class UnreachableError(NotStoredError):
    """Nothing can be sent to the destination for now."""


class Channel(Protocol):
    """It connects when it has to, and stays connected until it is closed."""

    def prepare(self, parcel: Parcel) -> None:
        """Connect, so that sending the parcel begins at once."""

    def send(self, parcel: Parcel) -> str | None:
        """Returns the destination's warning, if it took the parcel with one."""

    def has_study(self, study_uid: str) -> bool: ...

    def echo(self) -> str:
        """Says how the destination answered, without storing anything."""

    def close(self) -> None: ...


def channel_to(destination: AnyDestination, ae_title: str) -> Channel:
    if isinstance(destination, Destination):
        from preread.delivery.dimse import DimseChannel

        return DimseChannel(ae_title, destination)
    from preread.delivery.over_http import StowChannel, WebhookChannel  # httpx is slow to import

    return (
        StowChannel(destination) if isinstance(destination, WebDestination) else WebhookChannel(destination)
    )
