"""The console's routes, and what holds for every one of them."""

import sqlite3
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from preread.console import deliveries, login, models, reviewing, studies
from preread.console.rendering import render
from preread.console.sessions import LoginNeededError, Sessions
from preread.web.context import Context
from preread_inference.errors import OperatorError, UnreadableImageError, unexpected

_LONGEST_FORM_BYTES = 16_384
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src 'self'; style-src 'self'; script-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def console(context: Context) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.context, app.state.sessions, app.state.helper = (
        context,
        Sessions(context),
        reviewing.Helper(context),
    )
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for module in (login, studies, deliveries, models, reviewing):
        app.include_router(module.router)
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    return app


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        if request.method not in ("GET", "HEAD"):
            _require_own_form(request)
        response = await answer(request)
    except Exception as error:
        response = _failure(request, error)
    response.headers.update(_HEADERS)
    return response


def _require_own_form(request: Request) -> None:
    """This guards the login too, which has no session to take a token from."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site != "same-origin" and (
        site or (origin and origin.partition("://")[2] != request.headers.get("host"))
    ):
        raise HTTPException(403, "That form was sent from another site.")
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > _LONGEST_FORM_BYTES:
        raise HTTPException(413, "That form is too large.")


def _failure(request: Request, error: Exception) -> Response:
    match error:
        case LoginNeededError():
            return RedirectResponse(login.address_for(request), 303)
        case HTTPException():
            status, words = (
                error.status_code,
                "There is no such page." if error.detail == "Not Found" else error.detail,
            )
        case RequestValidationError() | OverflowError():
            status, words = 400, "That address or form is not valid."
        case OperatorError() | UnreadableImageError() | OSError() | sqlite3.Error():
            status, words = 503, f"That could not be done: {error}."
        case _:
            unexpected(error)
            status, words = 500, "That failed. The log says where."
    return render(request, "error.html", status, words=words)
