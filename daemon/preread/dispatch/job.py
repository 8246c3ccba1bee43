"""The one job function, which local and Celery workers both call."""

import errno
import gc
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

import structlog
from PIL import Image
from pydicom import Dataset

from preread.config import Config
from preread.dispatch.attempt import Attempt
from preread.dispatch.messages import Job, Outcome, Reported
from preread.examination import Examination, examine, failed
from preread.library import Library
from preread.results.identity import Identity
from preread.results.kinds import ObjectKind
from preread.results.objects import build_object
from preread.results.picture import as_jpeg, draw
from preread.results.places import Place
from preread.results.summary import summarise
from preread.results.verdict import verdict_digest
from preread.spool import Spool
from preread_inference.bundle import hashes
from preread_inference.errors import OperatorError, UnreadableImageError, unexpected
from preread_inference.findings import Reading, Status
from preread_inference.imaging.header import Header, Kind, open_dicom
from preread_inference.reader import Reader
from preread_inference.runtime import Device, Runtime, available_cores

log = structlog.get_logger(__name__)

_FULL_DISK_SECONDS = 2
# The active bundles, and one candidate for each analysis.
_MOST_READERS = 6
_BUILDING_THREADS = 3


class _SourceFaultError(Exception):
    """One file cannot be read. That counts against its job, so that it cannot hold up the others for ever."""


class Worker:
    def __init__(self, spool: Spool, reader: Reader) -> None:
        self.spool = spool
        self._readers = [reader]

    @classmethod
    def start(cls, config: Config) -> "Worker":
        """Load and try the models, in the process that will use them: CUDA does not survive a fork."""
        spool, runtime = (
            Spool.under(config.data_dir),
            Runtime(config.device, max(1, available_cores() // config.queue.workers)),
        )
        reader = Reader(Library(spool).announced() or config.bundles(), runtime, in_threads=True)
        reader.warm_up()
        # A thread that comes back from a model or a sync would wait 5 ms for one that encodes.
        sys.setswitchinterval(0.0005)
        gc.freeze()  # a full collection would walk all that is loaded, in the middle of a study
        return cls(spool, reader)

    @property
    def device(self) -> Device:
        return self._readers[0].runtime.device

    def reader(self, wanted: dict[str, str]) -> Reader:
        """With the bundles that a job names, so that a promotion needs no restart."""
        nearest = max(self._readers, key=lambda each: len(hashes(each.bundles).items() & wanted.items()))
        found = next((each for each in self._readers if hashes(each.bundles) == wanted), None)
        found = found or nearest.using(
            {name: Library(self.spool).find(each) for name, each in wanted.items()}
        )
        self._readers = [found, *(each for each in self._readers if each is not found)][:_MOST_READERS]
        return found


def run_job(job: Job, worker: Worker) -> None:
    """Raises OperatorError when the worker is unfit. The job goes back, and loses no attempt."""
    if not worker.spool.mounted:
        raise OperatorError(f"{worker.spool.root} is not the gateway's spool: mount it, or correct data_dir")
    attempt = Attempt(worker.spool, job.attempt)
    try:
        if not attempt.claim():
            return
        with attempt.beating(job.lease_seconds, job.timeout_seconds):
            began = time.monotonic()
            outcome = _outcome(job, attempt, worker)
            attempt.finish(outcome.model_copy(update={"seconds": time.monotonic() - began}))
        log.info("job read", job=job.id)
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
            reader = worker.reader(job.bundles)
            # What is sent does not wait for what is not.
            now = job.deferred or job.send or job.bundles.keys() - job.skip
            examination = examine(paths, reader, reader.all_but(now))
        except OperatorError as error:
            if not job.on_trial:
                raise
            examination = failed(str(error))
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
    wanted = [each for each in examination.readings if each.analysis not in job.skip]
    readings = [each for each in wanted if each.status is not Status.DEFERRED]
    deferred = [each.analysis or "" for each in wanted if each.status is Status.DEFERRED]
    if job.deferred:
        # What speaks for no analysis is here about the deferred ones alone, and must not touch the others.
        named = (replace(each, analysis=each.analysis or job.deferred[0]) for each in readings)
        readings, deferred = [each for each in named if each.analysis in job.deferred], []
    # Pictures are drawn and synced while reports are put together: only the reports need the interpreter.
    with ThreadPoolExecutor(_BUILDING_THREADS) as pool:
        writes: list[Future[None]] = []

        def save(file: str, build: Callable[[], bytes]) -> str:
            writes.append(pool.submit(lambda: attempt.write(file, build())))
            return f"{attempt.name}/{file}"

        results = tuple(_report(reading, examination, job, save) for reading in readings)
    for write in writes:
        write.result()
    return Outcome(
        pixel_digest=examination.pixel_digest,
        bundles=job.bundles,
        results=results,
        deferred=tuple(deferred),
        gave_up=job.give_up,
    )


def _filing_header(path: Path) -> Dataset | None:
    with suppress(UnreadableImageError, OSError):
        source = open_dicom(path, pixels=False)
        return source if Header.of(source).kind is not Kind.OTHER else None
    return None


def _report(
    reading: Reading, examination: Examination, job: Job, save: Callable[[str, Callable[[], bytes]], str]
) -> Reported:
    analysis, issued = reading.analysis or "", job.history.issued
    revision = job.history.revisions.get(analysis, 0) + 1
    # A notice about the whole source overtakes the findings that were sent for it.
    earlier = issued.get(analysis) or (None if analysis else next(iter(issued.values()), None))
    sending = analysis in job.send if analysis else bool(job.send)
    identity, objects, picture = "", {}, None
    if examination.source is not None and sending and not job.deferred and (reading.in_scope or earlier):
        result = examination.result(reading, revision, Identity(earlier) if earlier else None)
        identity, now = result.identity.digest, datetime.now()
        for kind in result.kinds:
            build = partial(build_object, kind, result, examination.source, now)
            objects[kind] = save(f"{analysis or 'notice'}-{kind}.dcm", build)
        picture = objects[ObjectKind.HEATMAP]
    elif reading.status is Status.ANALYSED:
        picture = save(f"{analysis}.jpg", lambda: as_jpeg(Image.fromarray(draw(examination.result(reading)))))
    return Reported(
        analysis=analysis,
        status=reading.status,
        revision=revision,
        identity=identity,
        verdict_digest=verdict_digest(reading),
        summary=summarise(reading),
        objects=objects,
        picture=picture,
        places=tuple(map(Place.of, reading.findings)),
    )
