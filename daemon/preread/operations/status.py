"""How things stand, and what needs someone."""

from collections.abc import Iterator
from dataclasses import dataclass

from preread.config import Config
from preread.ledger.backlog import Backlog, Undelivered, backlog
from preread.ledger.database import Database
from preread.operations.words import counted, span
from preread.presence import GatewayPresence
from preread.spool import Spool

_LATE_SECONDS = 600
_HELD_LONG_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Status:
    problems: list[str]
    gateway: GatewayPresence | None
    backlog: Backlog
    destinations: dict[str, Undelivered]
    free_bytes: int


def status(config: Config, database: Database, gateway: GatewayPresence | None, now: float) -> Status:
    work = backlog(database)
    destinations = {each.name: Undelivered() for each in config.destinations} | work.undelivered
    problems = [
        *gateway_problems(gateway),
        *_queue_problems(config, gateway),
        *_work_problems(config, work, now),
    ]
    return Status(problems, gateway, work, destinations, Spool.under(config.data_dir).free_bytes)


def gateway_problems(gateway: GatewayPresence | None) -> Iterator[str]:
    if gateway is None:
        yield "The gateway is not running: systemctl start preread.target"
        return
    yield from (f"The gateway needs a restart: {each}." for each in gateway.stuck)
    yield from (f"The gateway is hindered: {each}." for each in gateway.hindered)
    if gateway.web_fault:
        yield f"The console and metrics are down, and DICOM service goes on: {gateway.web_fault}."
    if gateway.config_fault:
        yield f"Not all settings are in use: {gateway.config_fault}."


def _queue_problems(config: Config, gateway: GatewayPresence | None) -> Iterator[str]:
    if gateway and gateway.broker_is_down:
        yield "The broker cannot be reached. Jobs wait in the ledger until it is back."
    if gateway and config.queue.broker_url and not gateway.workers:
        yield "No worker is running: systemctl start preread-worker@0"


def _work_problems(config: Config, work: Backlog, now: float) -> Iterator[str]:
    for priority, waiting in work.waiting.items():
        if priority != "low" and waiting.since and now - waiting.since > _LATE_SECONDS:
            yield f"A job of priority {priority} has waited for {span(now - waiting.since)}."
    for name, own in work.undelivered.items():
        objects, age = counted(own.count, "object"), now - (own.since or now)
        if name not in {each.name for each in config.destinations}:
            yield f"'{name}' is no longer configured and has {objects} waiting: see `preread drop`."
        elif own.failing or age > (_HELD_LONG_SECONDS if own.held else _LATE_SECONDS):
            yield f"'{name}' has {objects} waiting, for up to {span(age)}: {own.last_answer or 'untried'}."
    if work.parked:
        yield f"Parked after repeated failures: {counted(len(work.parked), 'job')}. See `preread retry`."
    if work.to_remove:
        yield (
            f"Identifiers were corrected: remove {counted(len(work.to_remove), 'object')} from the PACS, "
            "then run `preread removed STUDY`."
        )
