"""Who is logged in. Sessions live in memory, so a restart ends them."""

import hmac
import secrets
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Form, HTTPException, Request

from preread.ledger.people import People, User, is_password
from preread.web.context import Context

COOKIE = "preread_session"
_LONGEST_SECONDS = 12 * 3600
_MOST_FAILURES, _FAILURES_COUNT_SECONDS = 5, 300


class LoginNeededError(Exception):
    pass


@dataclass
class Session:
    context: Context
    user: User
    began_at: float
    used_at: float
    form_token: str = field(default_factory=secrets.token_urlsafe)
    notice: str = ""
    """For the next page."""
    blind: bool = False

    def record(self, action: str, series: Iterable[int | None] = (None,), detail: str | None = None) -> None:
        """Before the page is sent, so that nothing is seen without a trace."""
        People(self.context.database).record(self.user.name, action, self.context.now(), series, detail)


class Sessions:
    def __init__(self, context: Context) -> None:
        self._context, self._people = context, People(context.database)
        self._open: dict[str, Session] = {}
        self._failures: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._checking = threading.Lock()

    def log_in(self, name: str, password: str, address: str) -> str:
        """Returns the cookie's value."""
        # One at a time, because each check takes a core and 32 MB.
        if not self._checking.acquire(timeout=3):
            raise HTTPException(429, "Too many people are logging in. Try again.")
        try:
            return self._log_in(name.strip(), password, address)
        finally:
            self._checking.release()

    def log_out(self, cookie: str) -> None:
        self._open.pop(cookie, None)

    def find(self, cookie: str) -> Session:
        session = self._open.get(cookie)
        # A user who was removed, or given another password, is out at once.
        if session is None or self._is_over(session) or self._people.user(session.user.name) != session.user:
            self.log_out(cookie)
            raise LoginNeededError
        session.used_at = self._context.now()
        return session

    def _log_in(self, name: str, password: str, address: str) -> str:
        user, now = self._people.user(name), self._context.now()
        self._open = {key: each for key, each in self._open.copy().items() if not self._is_over(each)}
        recent = (
            (key, [at for at in own if now - at < _FAILURES_COUNT_SECONDS])
            for key, own in self._failures.items()
        )
        self._failures = defaultdict(list, {key: own for key, own in recent if own})
        if len(failures := self._failures[address, name.lower()]) >= _MOST_FAILURES:
            raise HTTPException(429, "Too many wrong passwords. Try again in five minutes.")
        if not (is_password(user, password) and user):
            failures.append(now)
            # What was typed as an unknown name may be a password.
            self._people.record(
                user.name if user else "an unknown user", "login refused", now, detail=address
            )
            raise HTTPException(401, "The name or the password is wrong.")
        session = Session(self._context, user, now, now)
        session.record("login", detail=address)
        self._open[cookie := secrets.token_urlsafe()] = session
        return cookie

    def _is_over(self, session: Session) -> bool:
        now, idle_seconds = self._context.now(), 60 * self._context.config.web.idle_minutes
        return now - session.used_at > idle_seconds or now - session.began_at > _LONGEST_SECONDS


def _viewer(request: Request) -> Session:
    session: Session = request.app.state.sessions.find(request.cookies.get(COOKIE, ""))
    request.state.session = session
    return session


Viewer = Annotated[Session, Depends(_viewer)]


def _sender_of_form(session: Viewer, token: Annotated[str, Form()] = "") -> Session:
    if not hmac.compare_digest(token.encode(), session.form_token.encode()):
        raise HTTPException(403, "That form is out of date. Go back, reload the page and try again.")
    return session


Actor = Annotated[Session, Depends(_sender_of_form)]
