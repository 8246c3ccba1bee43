"""A study's story in words: why each series was or was not read, and where its results went."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from preread.ledger.audit import Entry
from preread.ledger.outbox import ORIGINAL
from preread.ledger.studies import Row, SeriesRecord
from preread.operations.words import counted
from preread.routing import Route
from preread_inference import analyses

_JOB_STATES = {
    "waiting": "It waits for a worker.",
    "running": "It is with a worker, or next in line for one.",
    "parked": "Parked: reading it failed repeatedly. `preread retry` tries again.",
    "skipped": "Not read: every analysis for it is off, or left out by a rule.",
}
_UNTOLD = ("listed", "picture shown")
_FATES = {
    "replaced": "Replaced by a later result.",
    "withdrawn": "Withdrawn: the images were corrected to another patient or study.",
    "redundant": "Not sent: another copy, a fuller series or a reader's correction already stands.",
    "candidate": "Not sent: a candidate bundle's trial.",
}
_DELIVERY_STATES = {
    "pending": "waiting for",
    "delivered": "delivered to",
    "cancelled": "cancelled for",
    "dropped": "dropped by an operator for",
    "removed": "removed by an operator from",
}


@dataclass(frozen=True)
class ResultStory:
    id: int
    title: str
    state: str
    sent: bool
    fate: list[str]
    summary: dict[str, Any]
    has_picture: bool
    review_id: int | None
    """The result to open for a review, while that is possible."""
    review: str | None


@dataclass(frozen=True)
class SeriesStory:
    series_uid: str
    modality: str
    description: str
    sender: str
    station: str
    objects: int
    why: list[str]
    results: list[ResultStory]


@dataclass(frozen=True)
class Story:
    id: int
    study_uid: str
    accession_number: str
    patient_id: str
    study_date: str
    received_at: float
    state: str
    series: list[SeriesStory]

    @property
    def standing(self) -> list[ResultStory]:
        return [result for series in self.series for result in series.results if result.state == "current"]


def story(records: list[SeriesRecord]) -> Story:
    last = records[-1].row
    return Story(
        **{key: last[key] for key in ("id", "study_uid", "accession_number", "patient_id", "study_date")},
        received_at=max(record.received_at for record in records),
        state=_state(records),
        series=[
            SeriesStory(
                **{
                    key: record.row[key]
                    for key in ("series_uid", "modality", "description", "sender", "station")
                },
                objects=sum(record.objects.values()),
                why=list(dict.fromkeys(_why(record))),
                results=[_result(record, result) for result in record.results],
            )
            for record in records
        ],
    )


def timeline(events: list[Entry]) -> list[tuple[float, str]]:
    """Like events in a row are told once, and the least of them are left to the audit trail."""
    lines = []
    for _, group in groupby((each for each in events if each["event"] not in _UNTOLD), _likeness):
        own = list(group)
        lines.append((own[-1]["at"], _sentence(own)))
    return lines


def title_of(analysis: str | None) -> str:
    known = analyses.installed().get(analysis or "")
    return known.title if known else analysis or "All analyses"


def _state(records: list[SeriesRecord]) -> str:
    jobs = {job["state"] for record in records for job in _latest_jobs(record) if not job["deferred"]}
    deliveries = [each for record in records for each in record.deliveries]
    pending = [each for each in deliveries if each["state"] == "pending"]
    results = [each for record in records for each in record.results]
    analysed = {each["id"] for each in results if (each["state"], each["status"]) == ("current", "analysed")}
    states = {
        "parked": "parked" in jobs,
        "not delivered": any(each["failures"] and not each["held"] for each in pending),
        "receiving": any(record.row["state"] == "receiving" for record in records),
        "in the queue": bool(jobs & {"waiting", "running"}),
        "held": any(each["held"] for each in pending),
        "sending": bool(pending),
        "sent": any(each["result_id"] in analysed and each["state"] == "delivered" for each in deliveries),
        "not sent": bool(analysed),
        "withdrawn": any(each["state"] == "withdrawn" for each in results),
    }
    return next((name for name, holds in states.items() if holds), "not analysed")


def _latest_jobs(record: SeriesRecord) -> list[Row]:
    return list({(job["source_uid"], bool(job["deferred"])): job for job in record.jobs}.values())


def _why(record: SeriesRecord) -> Iterator[str]:
    for reason, count in record.objects.items():
        if reason:
            yield f"{counted(count, 'object')} not read: {reason}."
    if record.row["state"] == "receiving":
        yield "It waits until its sender has finished."
    for job in _latest_jobs(record):
        yield from _route_words(record.route(job["id"]))
        if job["state"] in _JOB_STATES:
            yield "In shadow: " * bool(job["deferred"]) + _JOB_STATES[job["state"]]
        elif job["state"] == "done" and not job["deferred"]:
            own = [each for each in record.results if each["source_uid"] == job["source_uid"]]
            if not (own or any(each["deferred"] for each in record.jobs)):
                yield "Not read: the rules leave no analysis that reads such an image."
            elif own and all(each["job_id"] < job["id"] for each in own):
                yield "It came again, and no finding has changed."
    yield from _deliveries([each for each in record.deliveries if each["kind"] == ORIGINAL], "original")
    if not record.images_kept:
        yield "Retention has removed its images."


def _route_words(route: Route) -> Iterator[str]:
    effects = [
        f"{key}: {', '.join(names) or 'none'}"
        for key, names in (("analyses", route.analyses), ("destinations", route.destinations))
        if names is not None
    ]
    effects += [f"{route.priority} priority"] * bool(route.priority) + ["in shadow"] * route.shadow
    causes = [f"rule '{name}'" for name in route.rules] + ["`preread fetch`"] * route.fetched
    if causes:
        yield f"By {' and '.join(causes)}: {'; '.join(effects) or 'as usual'}."


def _result(record: SeriesRecord, result: Row) -> ResultStory:
    deliveries = [each for each in record.deliveries if each["result_id"] == result["id"]]
    fate = [*_deliveries(deliveries, "object")]
    if result["state"] in _FATES:
        fate.insert(0, _FATES[result["state"]])
    elif result["identity"] and not deliveries:
        fate.append("Not sent: no destination takes it.")
    elif not deliveries:
        fate.append("In shadow: not sent." if result["status"] == "analysed" else "Nothing is sent for it.")
    reviewed = result["amends"] or result["id"]
    review = next((each for each in record.reviews[::-1] if each["result_id"] == reviewed), None)
    can_review = (
        result["state"] == "current" and record.images_kept and (result["places"] or result["amends"])
    )
    return ResultStory(
        id=result["id"],
        title=title_of(result["analysis"]),
        state=result["state"],
        sent=bool(deliveries),
        fate=fate,
        summary=result["summary"],
        has_picture=bool(result["has_picture"]),
        review_id=reviewed if can_review else None,
        review=f"{'Confirmed' if review['agreed'] else 'Corrected'} by {review['reader']}."
        if review
        else None,
    )


def _deliveries(deliveries: list[Row], noun: str) -> Iterator[str]:
    counts = Counter(
        (each["state"], each["destination"], each["answer"], each["path"] is None) for each in deliveries
    )
    for (state, destination, answer, is_event), count in counts.items():
        said = f" ({answer})" if answer else ""
        objects = counted(count, "event" if is_event else noun)
        yield f"{objects} {_DELIVERY_STATES[state]} {destination}{said}."


def _likeness(event: Entry) -> object:
    return {
        key: value for key, value in event.items() if key not in ("at", "kind", "sop_instance_uid", "objects")
    }


def _sentence(events: list[Entry]) -> str:
    first, name = events[0], events[0]["event"]
    if name == "received":
        objects = counted(sum(each["objects"] for each in events), "object")
        return f"Received {objects} from {first['sender']} at {first['address']}"
    if "destination" in first:
        kinds = Counter(each["kind"].replace("text_sr", "text SR").replace("sr", "SR") for each in events)
        what = ", ".join(f"{count} x {kind}" if count > 1 else kind for kind, count in kinds.items())
        said = f" ({first['answer']})" if "answer" in first else ""
        return f"{_DELIVERY_STATES[name].capitalize()} {first['destination']}: {what}{said}"
    if "by" in first:
        return f"{name.capitalize()} by {first['by']}" + (f": {first['detail']}" if "detail" in first else "")
    if "revision" in first:
        by = f" with {first['bundle']['name']} {first['bundle']['version']}" if name == "analysed" else ""
        return f"{title_of(first.get('analysis'))}: {name}{by}" + (
            f", {first['reason']}" if "reason" in first else ""
        )
    return f"Job {name}" + (
        f", after {counted(lost, 'lost attempt')}" if (lost := first["attempts_lost"]) else ""
    )
