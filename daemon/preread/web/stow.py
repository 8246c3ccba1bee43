"""STOW-RS, PS3.18 10.5. Objects stream to the spool as those of a C-STORE do."""

import asyncio
import base64
import hmac
from collections.abc import Sequence
from contextlib import suppress
from email.message import Message

import structlog
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, PlainTextResponse
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from starlette.requests import ClientDisconnect

from preread import metrics
from preread.config import WebSender
from preread.intake.parts import Parts
from preread.intake.receiver import Receiver, Reception
from preread.ledger.arrivals import AssociationState

log = structlog.get_logger(__name__)

_WANTED = 'multipart/related; type="application/dicom"'


def stow(receiver: Receiver) -> APIRouter:
    router = APIRouter()

    @router.post("/dicom-web/studies")
    @router.post("/dicom-web/studies/{study_uid}")
    async def store(request: Request) -> Response:
        address = request.client.host if request.client else ""
        if not (sender := _sender(request.headers.get("authorization", ""), receiver.config.web.senders)):
            log.warning("STOW-RS refused: the login is none of web.senders", address=address)
            metrics.REFUSALS.labels("sender").inc()
            challenge = {"WWW-Authenticate": 'Basic realm="preread"'}
            return PlainTextResponse("Give the name and token of one of web.senders.", 401, challenge)
        kind = Message()
        kind["Content-Type"] = request.headers.get("content-type", "")
        is_dicom = str(kind.get_param("type", "application/dicom")).lower() == "application/dicom"
        if not (
            kind.get_content_type() == "multipart/related" and is_dicom and (boundary := kind.get_boundary())
        ):
            return PlainTextResponse(f"Send {_WANTED}, with a boundary.", 415)
        reception = Reception(receiver, sender, address)
        parts = Parts(reception, request.path_params.get("study_uid"))
        try:
            with suppress(ClientDisconnect, FormParserError, StopAsyncIteration, TimeoutError):
                parser, chunks = MultipartParser(boundary, parts.callbacks), request.stream()
                while True:
                    chunk = await asyncio.wait_for(anext(chunks), receiver.config.listen.idle_seconds)
                    await run_in_threadpool(parser.write, chunk)
        finally:
            parts.close()
            reception.end(AssociationState.RELEASED if parts.complete else AssociationState.BROKEN)
        if not (parts.complete and (parts.stored or parts.failed)):
            return PlainTextResponse("The body is empty, cut off, or not multipart. Send it again.", 400)
        status = 200 if not parts.failed else 202 if parts.stored else 409
        return JSONResponse(parts.answer().to_json_dict(), status, media_type="application/dicom+json")

    return router


def _sender(authorization: str, senders: Sequence[WebSender]) -> str | None:
    scheme, _, given = authorization.partition(" ")
    for sender in senders:
        token = sender.token.get_secret_value()
        logins = {"bearer": token.encode(), "basic": base64.b64encode(f"{sender.name}:{token}".encode())}
        if scheme.lower() in logins and hmac.compare_digest(given.strip().encode(), logins[scheme.lower()]):
            return sender.name
    return None
