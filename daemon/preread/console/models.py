"""The models with their figures, agreement with readers, and drift."""

from collections import Counter

from fastapi import APIRouter, Request, Response

from preread import drift
from preread.console.rendering import render
from preread.console.sessions import Viewer
from preread.ledger.deployments import Deployments
from preread.ledger.reviews import Reviews
from preread_inference.figures import TITLES

router = APIRouter()


@router.get("/models")
def models(request: Request, session: Viewer) -> Response:
    context, lineup = session.context, session.context.gateway.lineup
    trials = {
        name: Deployments(context.database).agreement_in_shadow(bundle.id.sha256)
        for name, bundle in lineup.candidates.items()
    }
    return render(
        request, "models.html", lineup=lineup, trials=trials, titles=TITLES, agreements=context.agreements()
    )


@router.get("/quality")
def quality(request: Request, session: Viewer) -> Response:
    context, active = session.context, session.context.gateway.lineup.plan.bundles
    agreed: Counter[tuple[str, str]] = Counter()
    reviewed: Counter[tuple[str, str]] = Counter()
    for each in Reviews(context.database).tallies():
        if each.bundle == active.get(each.analysis):
            agreed[each.station, each.analysis] += each.agreed
            reviewed[each.station, each.analysis] += each.count
    return render(
        request,
        "quality.html",
        agreements=context.agreements(),
        drifts=context.drifts(fresh=True),
        agreed=agreed,
        reviewed=reviewed,
        method=drift,
    )
