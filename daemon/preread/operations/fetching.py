"""Ask a PACS for earlier studies, one at a time and no faster than they are read."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, timedelta

from pydicom import Dataset
from pynetdicom import build_context

from preread.config import Config, Destination, Urgency
from preread.delivery.channel import NotStoredError
from preread.delivery.link import FIND, MOVE, Link, connect
from preread.intake.receiver import MEGABYTE
from preread.ledger.backlog import backlog
from preread.ledger.database import Database
from preread.ledger.fetches import Fetches
from preread.ledger.repairs import retry_jobs
from preread.presence import GatewayPresence
from preread.routing import Router
from preread.spool import Spool
from preread.tls import client_context
from preread_inference.errors import OperatorError
from preread_inference.imaging.header import text

MOST_DAYS = 3660
_MOST_WAITING = 20
# What is left belongs to new studies.
_RESERVES = 3
# A PACS need not say a word until it has sent the whole study.
_MOVE_SECONDS = 3600
_ADVICE = {"status A801": "the PACS does not know preread's AE title as a move destination: add it there"}


@dataclass(frozen=True)
class Found:
    study_uid: str
    accession_number: str
    study_date: str
    modalities: str

    @classmethod
    def of(cls, answer: Dataset) -> "Found":
        keys = ("StudyInstanceUID", "AccessionNumber", "StudyDate", "ModalitiesInStudy")
        return cls(*(text(answer, key) for key in keys))


@dataclass(frozen=True)
class Fetcher:
    config: Config
    source: Destination

    def by_accession(self, number: str) -> list[Found]:
        if not (number := number.strip()) or set(number) & set("*?\\") or len(number) > 16:
            raise OperatorError("an accession number has 1 to 16 characters, and no *, ? or \\")
        # A PACS that ignores the key would answer with every study that it has.
        found = self._find(AccessionNumber=number)
        return [each for each in found if each.accession_number.casefold() == number.casefold()]

    def by_date(self, first: date, last: date, modalities: Sequence[str]) -> Iterator[Found]:
        """Day by day, because many archives cut a long answer short without saying so."""
        if not 0 <= (last - first).days < MOST_DAYS:
            raise OperatorError(f"--until must be on or after --since, and within {MOST_DAYS} days of it")
        wanted = {each.strip().upper() for each in modalities}
        for day in (f"{first + timedelta(days):%Y%m%d}" for days in range((last - first).days + 1)):
            for each in self._find(StudyDate=day):
                if each.study_date == day and (
                    not each.modalities or wanted & set(each.modalities.split("\\"))
                ):
                    yield each

    def move(self, database: Database, study: Found, priority: Urgency, *, shadow: bool) -> str:
        """Says what happened. Raises NotStoredError unless the whole study has come."""
        fetches = Fetches(database)
        if fetches.has_come(study.study_uid):
            if shadow or not fetches.send_from_now_on(study.study_uid):
                return "fetched before"
            retried = retry_jobs(database, Router(self.config), study.study_uid, time.time(), forced=True)
            if retried.images_gone:
                raise NotStoredError("it was read in shadow before, and retention has removed its images")
            if not retried.jobs:
                raise NotStoredError("it is still in the queue, for shadow: use `retry --reanalyse` later")
            return "fetched before; it is read again, to be sent"
        self._wait_for_room(database)
        with self._connect() as link:
            link.association.dimse_timeout = _MOVE_SECONDS
            fetch = fetches.begin(study.study_uid, priority, time.time(), shadow=shadow)
            # If the link breaks or we are interrupted, the PACS may go on sending, so the fetch stays open.
            try:
                answer = link.move_study(study.study_uid, self.config.listen.ae_title)
            except NotStoredError as error:
                if type(error) is NotStoredError:
                    fetches.end(fetch, time.time(), complete=False)
                raise NotStoredError(_ADVICE.get(str(error), str(error))) from None
        failed = answer.get("NumberOfFailedSuboperations") or 0
        fetches.end(fetch, time.time(), complete=not failed)
        if failed:
            raise NotStoredError(f"the PACS could not send {failed} of its objects")
        return "fetched"

    def _wait_for_room(self, database: Database) -> None:
        while True:
            if not GatewayPresence.find(self.config.data_dir):
                raise OperatorError("the gateway is not running, so the studies would have nowhere to go")
            if (
                Spool.under(self.config.data_dir).free_bytes
                < _RESERVES * self.config.storage.min_free_mb * MEGABYTE
            ):
                raise OperatorError(
                    "the disk is low: run the same command again once retention has made room"
                )
            if sum(each.count for each in backlog(database).waiting.values()) <= _MOST_WAITING:
                return
            time.sleep(1)

    def _find(self, **keys: str) -> list[Found]:
        asked = dict.fromkeys(("StudyInstanceUID", "AccessionNumber", "StudyDate", "ModalitiesInStudy"), "")
        try:
            with self._connect() as link:
                return [
                    found for found in map(Found.of, link.find_studies(**asked | keys)) if found.study_uid
                ]
        except NotStoredError as error:
            raise OperatorError(
                f"cannot query '{self.source.name}': {error}. Does it allow preread C-FIND?"
            ) from None

    def _connect(self) -> AbstractContextManager[Link]:
        tls = client_context(self.source.tls) if self.source.tls else None
        return connect(
            self.config.listen.ae_title, self.source, [build_context(FIND), build_context(MOVE)], tls
        )
