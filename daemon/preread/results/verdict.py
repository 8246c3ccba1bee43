"""Whether two readings say the same to a radiologist. A probability that moves a little changes nothing."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from preread_inference.findings import Reading

Summary = dict[str, Any]

_SAME_BOUNDARY_MM = 25
_SAME_SHARE = 0.05


def verdict_digest(reading: Reading) -> str:
    findings = [
        (each.finding, each.side, each.value, each.present, each.needs_review) for each in reading.findings
    ]
    return hashlib.sha256(json.dumps([reading.status, findings, reading.alerts]).encode()).hexdigest()


def same_amounts(one: Summary, other: Summary) -> bool:
    """For readings with one digest: whether boundaries and shares have stayed where they were."""
    pairs = list(zip(one["findings"], other["findings"], strict=True))
    return all(
        _within(a, b) and _within(b, a) and abs(a.get("share", 0) - b.get("share", 0)) <= _SAME_SHARE
        for a, b in pairs
    )


def same_anatomy(summaries: Sequence[Summary], others: Sequence[Summary]) -> bool:
    """Whether a reconstruction shows no region, and no state of contrast, that another has not shown."""
    own, shown = (
        [
            each
            for summary in side
            for each in summary["findings"]
            if "z_mm" in each or each["finding"] == "contrast"
        ]
        for side in (summaries, others)
    )
    return all(
        any(each["value"] == other["value"] and _within(each, other) for other in shown) for each in own
    )


def _within(inner: Summary, outer: Summary) -> bool:
    (top, bottom), (high, low) = inner.get("z_mm", (0, 0)), outer.get("z_mm", (0, 0))
    return bool(top <= high + _SAME_BOUNDARY_MM and bottom >= low - _SAME_BOUNDARY_MM)
