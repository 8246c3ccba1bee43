"""Logging in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from preread.console.rendering import render
from preread.console.sessions import COOKIE, Actor
from preread.ledger.people import People

router = APIRouter()

Text = Annotated[str, Form()]
# Only a page of our own, so that a link to the login cannot lead elsewhere.
_OWN_PAGE = re.compile(r"(/[a-z0-9]+)+")


def address_for(request: Request) -> str:
    wanted = request.method == "GET" and _OWN_PAGE.fullmatch(request.url.path)
    return f"/login?then={request.url.path}" if wanted else "/login"


@router.get("/login")
def form(request: Request, then: str = "") -> Response:
    return _form(request, 200, then, "")


@router.post("/login")
def log_in(request: Request, name: Text = "", password: Text = "", then: Text = "") -> Response:
    try:
        cookie = request.app.state.sessions.log_in(
            name, password, request.client.host if request.client else ""
        )
    except HTTPException as error:
        return _form(request, error.status_code, then, error.detail)
    response = RedirectResponse(then if _OWN_PAGE.fullmatch(then) else "/", 303)
    over_tls = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, cookie, httponly=True, secure=over_tls, samesite="lax")
    return response


@router.post("/logout")
def log_out(request: Request, _: Actor) -> Response:
    request.app.state.sessions.log_out(request.cookies[COOKIE])
    response = RedirectResponse("/login", 303)
    response.delete_cookie(COOKIE)
    return response


def _form(request: Request, status: int, then: str, problem: str) -> Response:
    has_users = bool(People(request.app.state.context.database).users())
    return render(request, "login.html", status, then=then, problem=problem, has_users=has_users)
