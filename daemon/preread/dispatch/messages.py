"""What passes between the gateway and a worker, as JSON."""

from typing import Any

from preread.results.kinds import ObjectKind
from preread.results.places import Place
from preread_inference.findings import Status
from preread_inference.schema import Record


class History(Record):
    """A source's earlier results, by analysis. The empty name stands for "no analysis"."""

    revisions: dict[str, int]
    issued: dict[str, str]
    """The identity of each result that stands in the PACS."""


class Job(Record):
    """Goes through the broker, so it holds only ids, hashes and paths inside the spool."""

    id: int
    attempt: str
    """The attempt's folder, whose name is its token."""
    paths: tuple[str, ...]
    bundles: dict[str, str]
    send: tuple[str, ...]
    """The analyses whose results become DICOM objects."""
    deferred: tuple[str, ...] = ()
    """If given, an earlier job has read the source and put these analyses off. Only they are reported."""
    skip: tuple[str, ...] = ()
    """The analyses that the rules leave out."""
    on_trial: bool = False
    """The deferred analysis has a candidate's bundle, whose faults must cost no worker."""
    priority: int = 0
    history: History
    lease_seconds: float
    timeout_seconds: float
    give_up: bool = False
    """The source has cost too many workers: leave its pixels alone and report it as not analysed."""


class Reported(Record):
    analysis: str
    status: Status
    revision: int
    identity: str
    verdict_digest: str
    summary: dict[str, Any]
    objects: dict[ObjectKind, str]
    picture: str | None = None
    places: tuple[Place, ...] = ()

    @property
    def needs_review(self) -> bool:
        return any(finding["needs_review"] for finding in self.summary["findings"])


class Outcome(Record):
    """What a worker leaves in the attempt's folder."""

    pixel_digest: str
    """Empty where no pixels were decoded."""
    bundles: dict[str, str]
    results: tuple[Reported, ...]
    deferred: tuple[str, ...] = ()
    """The analyses in shadow that apply, and are left to a later job."""
    gave_up: bool = False
    seconds: float = 0
