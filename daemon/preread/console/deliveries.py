"""Destinations, and what has not reached them."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response

from preread.config import Webhook
from preread.console.rendering import done, render
from preread.console.sessions import Actor, Viewer
from preread.ledger.backlog import undelivered_studies
from preread.ledger.repairs import retry_deliveries
from preread.operations.doctor import echo
from preread.operations.words import counted

router = APIRouter()

Text = Annotated[str, Form()]


@router.get("/deliveries")
def deliveries(request: Request, session: Viewer) -> Response:
    context = session.context
    rows, status = undelivered_studies(context.database), context.status()
    session.record(
        "listed", {row["series_id"] for row in (*rows, *status.backlog.to_remove, *status.backlog.parked)}
    )
    return render(request, "deliveries.html", rows=rows, status=status, now=context.now())


@router.post("/deliveries/retry")
def retry(session: Actor, destination: Text = "", study_uid: Text = "") -> Response:
    context = session.context
    count = retry_deliveries(context.database, study_uid or None, destination or None, context.now())
    session.record("deliveries retried", detail=counted(count, "object"))
    return done(session, f"Trying {counted(count, 'object')} again now.", "/deliveries")


@router.get("/destinations")
def destinations(request: Request, session: Viewer) -> Response:
    config = session.context.config
    webhooks = [each.name for each in config.destinations if isinstance(each, Webhook)]
    return render(
        request, "destinations.html", config=config, webhooks=webhooks, status=session.context.status()
    )


@router.post("/destinations/echo")
def ask(session: Actor, name: Text) -> Response:
    config = session.context.config
    if not (destination := next((each for each in config.destinations if each.name == name), None)):
        raise HTTPException(404, "There is no such destination.")
    check = echo(config, destination)
    return done(session, f"Echo {check.outcome}. {check.detail}. {check.mend or ''}", "/destinations")
