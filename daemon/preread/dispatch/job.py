"""The one job function, which local and Celery workers both call."""

import errno
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import structlog
from pydicom import Dataset

from preread.config import Config
from preread.dispatch.attempt import Attempt
from preread.dispatch.messages import Job, Outcome, Reported
from preread.examination import Examination, examine, failed
from preread.results.identity import Identity
from preread.results.objects import build_objects
from preread.results.summary import summarise
from preread.results.verdict import verdict_digest
from preread.spool import Spool
from preread_inference.bundle import hashes
from preread_inference.errors import OperatorError, UnreadableImageError, unexpected
from preread_inference.findings import Reading, Status
from preread_inference.imaging.header import Header, Kind, open_dicom
from preread_inference.reader import Reader
from preread_inference.runtime import Runtime, available_cores

log = structlog.get_logger(__name__)

_FULL_DISK_SECONDS = 2


class _SourceFaultError(Exception):
    """One file cannot be read. That counts against its job, so that it cannot hold up the others for ever."""


@dataclass(frozen=True)
class Worker:
    spool: Spool
    reader: Reader

    @classmethod
    def start(cls, config: Config) -> "Worker":
        """Load and try the models, in the process that will use them: CUDA does not survive a fork."""
        threads = max(1, available_cores() // config.queue.workers)
        worker = cls(Spool.under(config.data_dir), Reader(config.bundles(), Runtime(config.device, threads)))
        worker.reader.warm_up()
        return worker


def run_job(job: Job, worker: Worker) -> None:
    """Raises OperatorError when the worker is unfit. The job goes back, and loses no attempt."""
    if not worker.spool.mounted:
        raise OperatorError(f"{worker.spool.root} is not the gateway's spool: mount it, or correct data_dir")
    attempt = Attempt(worker.spool, job.attempt)
    try:
        if not attempt.claim():
            return
        own = hashes(worker.reader.bundles)
        if own != job.bundles:
            different = sorted({name for name, _ in own.items() ^ job.bundles.items()})
            raise OperatorError(
                f"this worker and the gateway have different bundles for {', '.join(different)}"
            )
        with attempt.beating(job.lease_seconds, job.timeout_seconds):
            attempt.finish(_outcome(job, attempt, worker))
    except (OperatorError, OSError) as error:
        if isinstance(error, FileNotFoundError) and worker.spool.mounted and not attempt.folder.exists():
            log.warning("the gateway gave this attempt up", job=job.id)
            return
        attempt.hand_back()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            log.error("the spool's disk is full; the job goes back", job=job.id)
            time.sleep(_FULL_DISK_SECONDS)
            return
        raise OperatorError(str(error)) from error
    except Exception as error:
        # With no outcome its lease runs out. Raised, it would be printed with its message.
        unexpected(error)


def _outcome(job: Job, attempt: Attempt, worker: Worker) -> Outcome:
    paths = [worker.spool.path(path) for path in job.paths]
    if job.give_up:
        examination = failed("reading the image failed repeatedly", _filing_header(paths[0]))
    else:
        try:
            examination = examine(paths, worker.reader, worker.reader.all_but(job.deferred or job.send))
        except OSError as error:
            if not worker.spool.mounted:
                raise
            log.error("cannot read an image in the spool", job=job.id, cause=error.strerror)
            raise _SourceFaultError from error
    # If its results cannot be built, send a notice; if not even that, record the failure alone.
    for source in (examination.source, None):
        try:
            return _reported(examination, job, attempt)
        except OSError:
            raise
        except Exception as error:
            examination = failed(unexpected(error), source)
    return _reported(examination, job, attempt)


def _reported(examination: Examination, job: Job, attempt: Attempt) -> Outcome:
    readings = [each for each in examination.readings if each.status is not Status.DEFERRED]
    deferred = [each.analysis or "" for each in examination.readings if each.status is Status.DEFERRED]
    if job.deferred:
        # What speaks for no analysis is here about the deferred ones alone, and must not touch the others.
        named = (replace(each, analysis=each.analysis or job.deferred[0]) for each in readings)
        readings, deferred = [each for each in named if each.analysis in job.deferred], []
    return Outcome(
        pixel_digest=examination.pixel_digest,
        bundles=job.bundles,
        results=tuple(_report(reading, examination, job, attempt) for reading in readings),
        deferred=tuple(deferred),
        gave_up=job.give_up,
    )


def _filing_header(path: Path) -> Dataset | None:
    with suppress(UnreadableImageError, OSError):
        source = open_dicom(path, pixels=False)
        return source if Header.of(source).kind is not Kind.OTHER else None
    return None


def _report(reading: Reading, examination: Examination, job: Job, attempt: Attempt) -> Reported:
    analysis, issued = reading.analysis or "", job.history.issued
    revision = job.history.revisions.get(analysis, 0) + 1
    # A notice about the whole source overtakes the findings that were sent for it.
    earlier = issued.get(analysis) or (None if analysis else next(iter(issued.values()), None))
    sending = analysis in job.send if analysis else bool(job.send)
    identity, objects = "", {}
    if examination.source is not None and sending and not job.deferred and (reading.in_scope or earlier):
        result = examination.result(reading, revision, Identity(earlier) if earlier else None)
        files = build_objects(result, examination.source, datetime.now())
        identity = result.identity.digest
        objects = {
            kind: attempt.write(f"{analysis or 'notice'}-{kind}.dcm", file) for kind, file in files.items()
        }
    return Reported(
        analysis=analysis,
        status=reading.status,
        revision=revision,
        identity=identity,
        verdict_digest=verdict_digest(reading),
        summary=summarise(reading),
        objects=objects,
    )
