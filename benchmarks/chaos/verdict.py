"""Hold what the PACS has against what was sent, and against the audit trail."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from benchmarks.chaos.peers import Stored
from benchmarks.chaos.studies import OBJECTS_EXPECTED, Study
from preread.ledger.audit import Entry

WRONG = "wrong"


def outcome(study: Study, in_pacs: Mapping[str, set[Stored]], trail: Sequence[Entry]) -> str:
    """A few words. They start with WRONG unless the study has one standing result, or a visible reason."""
    if any(len(copies) > 1 for copies in in_pacs.values()):
        return f"{WRONG}: different objects under one UID"
    objects = [stored for (stored,) in in_pacs.values()]
    if any(each.patient_id != study.patient_id for each in objects):
        return f"{WRONG}: under another patient"
    firsts, revisions = (
        _by_class(each for each in objects if each.revised == revised) for revised in (False, True)
    )
    if max(firsts.values(), default=0) > 1:
        return f"{WRONG}: reported twice"
    if any(entry["event"] == "parked" for entry in trail) and objects:
        return "parked, with a notice in the PACS"
    if not OBJECTS_EXPECTED[study.kind]:
        told = any(entry["event"] == "declined" and entry.get("reason") for entry in trail)
        return "declined, with the reason" if told and not objects else f"{WRONG}: not declined"
    if len(revisions or firsts) != OBJECTS_EXPECTED[study.kind]:
        return f"{WRONG}: objects are missing"
    if revisions:
        # Only a series that was cut off for longer than the quiet period has cause for one.
        return "one set, revising that of a cut-off series" if study.instances > 1 else f"{WRONG}: revised"
    return "one set" if len(firsts) > 1 else "one notice, as it is damaged"


def _by_class(objects: Iterable[Stored]) -> Counter[str]:
    return Counter(each.sop_class_uid for each in objects)
