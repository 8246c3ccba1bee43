"""Where a finding lies, so that it can be shown for review and amended without running a model again."""

from dataclasses import astuple

from preread_inference.findings import Finding
from preread_inference.schema import Record

Corners = tuple[float, float, float, float]


class Place(Record):
    box: Corners
    sample: Corners | None = None
    sop_instance_uid: str | None = None
    """Of the slice, in a series."""
    frame: int | None = None

    @classmethod
    def of(cls, finding: Finding) -> "Place":
        return cls(
            box=astuple(finding.box),
            sample=finding.sample and astuple(finding.sample),
            sop_instance_uid=finding.on and finding.on.sop_instance_uid,
            frame=finding.on and finding.on.frame,
        )
