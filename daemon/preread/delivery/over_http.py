"""Destinations that take STOW-RS, and webhooks."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from preread import __version__
from preread.config import ClientTls, OverHttp, WebDestination, Webhook
from preread.delivery.channel import NotStoredError, Parcel, UnreachableError
from preread.intake.seal import PREAMBLE_BYTES
from preread.results.result import DISCLAIMER
from preread.tls import client_context

_DICOM_JSON = {"Accept": "application/dicom+json"}
_STUDY_UID, _STORED, _FAILED, _WARNING, _FAILURE = "0020000D", "00081199", "00081198", "00081196", "00081197"
_CHUNK_BYTES = 1 << 20
_NOT_DICOMWEB = "the answer is not DICOMweb: check dicomweb_url"


class _HttpChannel:
    def __init__(self, destination: OverHttp) -> None:
        self._destination = destination
        self._tls = client_context(destination.tls or ClientTls())
        self._client: httpx.Client | None = None

    def prepare(self, parcel: Parcel) -> None:
        """A request connects by itself."""

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _request(self, method: str, url: str, **options: Any) -> httpx.Response:
        """It follows no redirect and no proxy variable, so patient data goes only where the settings say."""
        place = self._destination
        if self._client is None:
            headers = {"User-Agent": f"preread/{__version__}"}
            if place.token:
                headers["Authorization"] = f"Bearer {place.token.get_secret_value()}"
            login = (
                (place.username, place.password.get_secret_value())
                if place.username and place.password
                else None
            )
            self._client = httpx.Client(
                auth=login, headers=headers, verify=self._tls, timeout=place.timeout_seconds, trust_env=False
            )
        name = {"sni_hostname": place.tls.server_name} if place.tls and place.tls.server_name else {}
        try:
            answer = self._client.request(method, url, extensions=name, **options)
        except httpx.ConnectError as error:
            raise UnreachableError(f"no connection: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:  # its message may quote the token
            raise UnreachableError(f"the destination gave no answer ({type(error).__name__})") from None
        if answer.status_code in (401, 403):
            raise UnreachableError(
                f"HTTP {answer.status_code}: check the username and password, or the token"
            )
        return answer


class StowChannel(_HttpChannel):
    """PS3.18 10.5 and 10.6."""

    def __init__(self, destination: WebDestination) -> None:
        super().__init__(destination)
        self._studies = destination.url.rstrip("/").removesuffix("/studies") + "/studies"

    def send(self, parcel: Parcel) -> str | None:
        assert isinstance(parcel, Path)
        boundary = secrets.token_hex(16)
        head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode() + bytes(PREAMBLE_BYTES)
        tail = f"\r\n--{boundary}--\r\n".encode()

        def body() -> Iterator[bytes]:
            yield head
            with parcel.open("rb") as file:
                file.seek(PREAMBLE_BYTES)
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            yield tail

        headers = _DICOM_JSON | {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Content-Length": str(len(head) + parcel.stat().st_size - PREAMBLE_BYTES + len(tail)),
        }
        answer = self._request("POST", self._studies, content=body(), headers=headers)
        if answer.status_code not in (200, 202, 409):
            raise _refusal(answer)
        # A proxy's login page says 200 too, so only the object's place in the list counts.
        if stored := _values(_json(answer), _STORED):
            return next((f"warning {code:04X}" for code in _values(stored[0], _WARNING)), None)
        reasons = [code for item in _values(_json(answer), _FAILED) for code in _values(item, _FAILURE)]
        raise NotStoredError(
            f"status {reasons[0]:04X}" if reasons else f"HTTP {answer.status_code}, and not stored"
        )

    def has_study(self, study_uid: str) -> bool:
        return any(study_uid in _values(each, _STUDY_UID) for each in self._search(study_uid))

    def echo(self) -> str:
        self._search("2.25.0")
        return "it answers QIDO-RS"

    def _search(self, study_uid: str) -> list[Any]:
        answer = self._request(
            "GET", self._studies, params={"StudyInstanceUID": study_uid}, headers=_DICOM_JSON
        )
        if not answer.is_success:
            raise _refusal(answer)
        if not isinstance(found := [] if answer.status_code == 204 else _json(answer), list):
            raise UnreachableError(_NOT_DICOMWEB)
        return found


class WebhookChannel(_HttpChannel):
    def __init__(self, destination: Webhook) -> None:
        super().__init__(destination)
        self._secret = destination.signing_secret

    def send(self, parcel: Parcel) -> str | None:
        assert isinstance(parcel, dict)
        body = json.dumps(parcel | {"disclaimer": DISCLAIMER}).encode()
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": f"{parcel['result_id']}-{parcel['event']}",
        }
        if self._secret:
            signature = hmac.new(self._secret.get_secret_value().encode(), body, hashlib.sha256)
            headers["X-Preread-Signature"] = f"sha256={signature.hexdigest()}"
        if not (
            answer := self._request("POST", self._destination.url, content=body, headers=headers)
        ).is_success:
            raise _refusal(answer)
        return None

    def has_study(self, study_uid: str) -> bool:
        raise NotStoredError("a webhook holds no studies")

    def echo(self) -> str:
        return f"it answers HEAD with HTTP {self._request('HEAD', self._destination.url).status_code}"


def _refusal(answer: httpx.Response) -> NotStoredError:
    about_all = answer.status_code in (404, 429, 502, 503, 504) or answer.is_redirect
    return (UnreachableError if about_all else NotStoredError)(f"HTTP {answer.status_code}")


def _json(answer: httpx.Response) -> Any:
    try:
        return answer.json()
    except ValueError:
        raise (_refusal(answer) if answer.is_error else UnreachableError(_NOT_DICOMWEB)) from None


def _values(dataset: Any, tag: str) -> list[Any]:
    return list(dataset.get(tag, {}).get("Value") or []) if isinstance(dataset, dict) else []
