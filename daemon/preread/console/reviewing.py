"""The review queue."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from preread.apart import Apart, DiedError
from preread.console.rendering import done, render
from preread.console.sessions import Actor, Session, Viewer
from preread.dispatch.attempt import Attempt
from preread.ledger.reviews import OvertakenError, Reviews
from preread.results.result import Verifier
from preread.review import errands
from preread.review.case import Answers, ReviewCase
from preread.web.context import Context
from preread_inference.errors import OperatorError, UnreadableImageError

router = APIRouter()

T = TypeVar("T")
_HELPER_SECONDS = 60


class Helper:
    """Images are decoded in a process apart, where a bad one cannot end the gateway."""

    def __init__(self, context: Context) -> None:
        self._context, self._lock = context, threading.Lock()
        self._apart: Apart | None = None

    def call(self, errand: Callable[..., T], *arguments: Any) -> T:
        with self._lock:
            self._apart = self._apart or Apart("review", self._context.config.log_level)
            self._apart.begin(errand, self._context.config.data_dir, *arguments)
            with suppress(DiedError):
                if self._apart.has_result(_HELPER_SECONDS):
                    result: T = self._apart.result()
                    return result
            self._apart.kill()
            self._apart = None
            raise UnreadableImageError("reading the image ended the helper process")


@router.get("/review")
def queue(request: Request, session: Viewer) -> Response:
    learning = session.context.config.learning
    return render(request, "queue.html", counts=Reviews(session.context.database).queued(), learning=learning)


@router.post("/review")
def begin(session: Actor, blind: Annotated[bool, Form()] = False) -> Response:
    session.blind = blind
    return RedirectResponse(_next(session, None), 303)


@router.get("/review/{result}")
def ask(request: Request, session: Viewer, result: int) -> Response:
    case = _case(session, result)
    own = case.blind_answers.get(session.user.name)
    blind = session.blind and own is None and case.final_answers is None
    session.record("opened for review", [case.series_id], "blind" if blind else None)
    return render(
        request,
        "review.html",
        case=case,
        blind=blind,
        own=own,
        chosen={} if blind else case.final_answers or own or case.model_answers,
        left=sum(Reviews(session.context.database).queued().values()),
    )


@router.get("/review/{result}/images/{index}")
def image(request: Request, session: Viewer, result: int, index: int) -> Response:
    if index not in (case := _case(session, result)).model_answers:
        raise HTTPException(404, "There is no such picture.")
    session.record("picture shown", [case.series_id])
    return Response(request.app.state.helper.call(errands.shown, case, index), media_type="image/jpeg")


@router.post("/review/{result}")
async def answer(request: Request, session: Actor, result: int) -> Response:
    form = {key: str(value) for key, value in (await request.form()).items()}
    return await run_in_threadpool(_answer, session, request.app.state.helper, result, form)


def _answer(session: Session, helper: Helper, result: int, form: dict[str, str]) -> Response:
    case, context, reviews = _case(session, result), session.context, Reviews(session.context.database)
    if form.get("action") in ("skip", "cannot"):
        if form["action"] == "cannot":
            reviews.pass_over(case.id)
            session.record("could not be judged", [case.series_id])
        return RedirectResponse(_next(session, case), 303)
    answers = {each.index: form.get(f"answer{each.index}", "") for each in case.questions}
    if not all(answers[each.index] in each.choices for each in case.questions):
        raise HTTPException(400, "Answer every question.")
    if form.get("standing") != str(case.standing_id):
        raise HTTPException(409, "Someone has corrected this result meanwhile. Open it again.")
    if form.get("action") == "reveal":
        reviews.record_blind(case, session.user.name, answers, context.now())
        return RedirectResponse(f"/review/{result}", 303)
    return done(session, _conclude(session, helper, case, answers), _next(session, case))


def _conclude(session: Session, helper: Helper, case: ReviewCase, answers: Answers) -> str:
    context, config = session.context, session.context.config
    attempt = Attempt.create(context.gateway.spool, case.job_id) if case.needs_amendment(answers) else None
    verifier = Verifier(session.user.reader_name or "", config.learning.organization)
    try:
        amendment = (
            (attempt.name, helper.call(errands.amended, case, answers, verifier, attempt))
            if attempt
            else None
        )
        Reviews(context.database).record(
            case, session.user.name, answers, context.now(), amendment, config.destinations
        )
    except (OvertakenError, UnreadableImageError) as error:
        if attempt:
            attempt.discard()
        if isinstance(error, OvertakenError):
            raise HTTPException(
                409, "These images have been sent again meanwhile. Open the study again."
            ) from None
        raise
    outcome = "confirmed" if answers == case.model_answers else "corrected"
    session.record(outcome, [case.series_id], case.analysis)
    words = [f"{outcome.capitalize()}.", *["An amended report is on its way."] * bool(attempt)]
    # The amendment does not depend on this, so a fault here must not read as if it had failed.
    try:
        if config.learning.keep_cases and not helper.call(errands.kept, case, answers):
            words.append("Not kept for training: it has burned-in text, an uncertain side or no usable lung.")
    except (OperatorError, OSError, UnreadableImageError) as error:
        words.append(f"Not kept for training: {error}.")
    return " ".join(words)


def _case(session: Session, result: int) -> ReviewCase:
    if not session.user.reader_name:
        raise HTTPException(403, "Only readers review findings: preread users add NAME --reader FAMILY^GIVEN")
    if not ((case := Reviews(session.context.database).case(result)) and case.questions):
        raise HTTPException(404, "This result has been replaced, or retention has removed its images.")
    return case


def _next(session: Session, after: ReviewCase | None) -> str:
    """One that a reader has opened from its study leads back there."""
    if after and after.stratum == "other":
        return f"/studies/{after.series_id}"
    reviews = Reviews(session.context.database)
    for result in reviews.queue(50, after.id if after else None):
        if (case := reviews.case(result)) and case.questions:
            return f"/review/{result}"
        reviews.pass_over(result)
    return "/review"
