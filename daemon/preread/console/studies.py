"""The queue with the recent studies, and one study's page."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Query, Request, Response
from PIL import Image

from preread.console.rendering import done, render
from preread.console.sessions import Actor, Session, Viewer
from preread.ledger.repairs import retry_jobs
from preread.ledger.studies import Studies
from preread.operations.story import Story, story, timeline
from preread.operations.words import counted
from preread.results.picture import as_jpeg
from preread.routing import Router
from preread_inference.imaging.header import open_dicom

router = APIRouter()

_PAGE = 25


@router.get("/")
def recent(
    request: Request,
    session: Viewer,
    q: Annotated[str, Query(max_length=200)] = "",
    before: int | None = None,
) -> Response:
    context, studies = session.context, Studies(session.context.database)
    found = studies.find(q.strip() or None, _PAGE + 1, before, prefix=True)
    session.record("listed", found[:_PAGE])
    return render(
        request,
        "studies.html",
        status=context.status(),
        now=context.now(),
        stories=[story(studies.series(each)) for each in found[:_PAGE]],
        query=q,
        older=found[_PAGE - 1] if len(found) > _PAGE else None,
    )


@router.get("/studies/{study}")
def one(request: Request, session: Viewer, study: int) -> Response:
    told = _story(session, study)
    session.record("viewed", [told.id])
    events = timeline(Studies(session.context.database).events(study))
    return render(request, "study.html", story=told, timeline=events)


@router.post("/studies/{study}/retry")
def read_again(session: Actor, study: int, reanalyse: Annotated[bool, Form()] = False) -> Response:
    context, told = session.context, _story(session, study)
    retried = retry_jobs(
        context.database, Router(context.config), told.study_uid, context.now(), forced=reanalyse
    )
    session.record("reanalysed" if reanalyse else "retried", [told.id])
    gone = " Retention has removed some images: send those again." * bool(retried.images_gone)
    return done(session, f"Queued {counted(retried.jobs, 'job')}.{gone}", f"/studies/{study}")


@router.get("/results/{result}/picture")
def picture(session: Viewer, result: int) -> Response:
    series, name = Studies(session.context.database).picture(result) or (None, "")
    if not (name and (path := session.context.gateway.spool.path(name)).exists()):
        raise HTTPException(404, "Retention has removed this picture.")
    session.record("picture shown", [series])
    content = (
        path.read_bytes() if path.suffix == ".jpg" else as_jpeg(Image.fromarray(open_dicom(path).pixel_array))
    )
    return Response(content, media_type="image/jpeg")


def _story(session: Session, study: int) -> Story:
    if not (records := Studies(session.context.database).series(study)):
        raise HTTPException(404, "There is no such study.")
    return story(records)
