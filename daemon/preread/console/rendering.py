"""Templates. Jinja escapes every value, so that a header's text stays text."""

import re
from functools import cache

import jinja2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from preread import __version__
from preread.console.sessions import Session
from preread.operations import words
from preread.operations.story import title_of
from preread.results.result import DISCLAIMER
from preread.results.summary import is_disease
from preread_inference.findings import percent_text


def render(request: Request, template: str, status: int = 200, /, **values: object) -> Response:
    session: Session | None = getattr(request.state, "session", None)
    notice = session.notice if session else ""
    if session:
        session.notice = ""
    page = _environment().get_template(template).render(session=session, notice=notice, **values)
    return HTMLResponse(page, status)


def done(session: Session, notice: str, address: str) -> Response:
    session.notice = notice
    return RedirectResponse(address, 303)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("preread.console"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"version": __version__, "disclaimer": DISCLAIMER}
    environment.tests["disease"] = is_disease
    environment.filters |= {
        "moment": words.moment,
        "span": words.span,
        "counted": words.counted,
        "percent": percent_text,
        "share": "{:.0%}".format,
        "analysis": title_of,
        "words": lambda name: name.replace("_", " ").capitalize(),
        "parts": lambda sentence: re.split("`", sentence),
    }
    return environment
