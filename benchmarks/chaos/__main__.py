"""python -m benchmarks.chaos --studies 1000 --seed 1"""

import json
import logging
import random
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import redis
import typer

from benchmarks.chaos import studies as corpus
from benchmarks.chaos.peers import DROP, HOST, Modality, Pacs
from benchmarks.chaos.verdict import WRONG, outcome
from benchmarks.machine import Service, filled, small_disk
from preread.demo import free_port
from preread.ledger.audit import Entry, trail
from preread.ledger.database import LEDGER, Database
from preread.ledger.jobs import Jobs
from preread.ledger.outbox import Outbox

_SENDERS, _WORKERS = 4, 2
_SETTLE_SECONDS = 180
_CONFIG = """
data_dir = "disk/data"
[listen]
port = {port}
[storage]
min_free_mb = 100
images_hours = 0.02
results_days = 0.0001
[queue]
workers = 1
lease_seconds = 5
{broker}
[[destinations]]
name = "pacs"
ae_title = "PACS"
host = "127.0.0.1"
port = {pacs_port}
"""


def main(studies: int = 1000, seed: int = 1, local: bool = False, pause_seconds: float = 1.0) -> None:
    """The seed fixes the studies and the order of the faults. `--local` runs without Redis and Celery."""
    logging.getLogger("pynetdicom").setLevel(logging.CRITICAL + 1)
    rng, began = random.Random(seed), time.monotonic()
    planned = corpus.plan(studies, rng)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="preread-chaos-")))
        stack.enter_context(small_disk(folder / "disk", 1500))
        pacs, port = Pacs(), free_port()
        pacs.start()
        stack.callback(pacs.stop)
        faults = _site(stack, folder, port, pacs, rng, local=local)
        senders = [
            Modality(f"MODALITY{n}", port, planned[n::_SENDERS], pause_seconds) for n in range(_SENDERS)
        ]
        for sender in senders:
            sender.start()
        struck: Counter[str] = Counter()
        progress = (0, time.monotonic())
        # In shuffled rounds, so that a short run meets every fault too.
        while (
            any(sender.is_alive() for sender in senders) and time.monotonic() - progress[1] < _SETTLE_SECONDS
        ):
            for name in rng.sample(sorted(faults), len(faults)):
                time.sleep(rng.uniform(1, 6))
                faults[name]()
                struck[name] += 1
            if (acknowledged := sum(sender.acknowledged for sender in senders)) > progress[0]:
                progress = (acknowledged, time.monotonic())
        trails = _settled_trails(folder / "disk/data" / LEDGER)
        outcomes = {study: outcome(study, pacs.studies[study.uid], trails[study.uid]) for study in planned}
        logs = "".join(path.read_text(errors="replace") for path in folder.glob("*.log"))
    wrong = [study for study, words in outcomes.items() if words.startswith(WRONG)]
    report = {
        "studies": studies,
        "acknowledged": sum(sender.acknowledged for sender in senders),
        "outcomes": Counter(outcomes.values()),
        "faults": struck,
        "sender_retries": sum(sender.retries for sender in senders),
        "answers_out_of_resources": sum(sender.told_disk_low for sender in senders),
        "attempts_lost": logs.count("its worker was lost"),
        "objects_stored_again": pacs.stores - sum(map(len, pacs.studies.values())),
        "patient_ids_in_logs": logs.count("CHAOS-"),
        "seconds": round(time.monotonic() - began),
    }
    print(json.dumps(report, indent=2))
    if wrong:
        print(
            logs[-20_000:],
            *(f"{study}: {trails[study.uid]}" for study in wrong[:5]),
            sep="\n",
            file=sys.stderr,
        )
    raise typer.Exit(bool(wrong or report["patient_ids_in_logs"]))


def _site(
    stack: ExitStack, folder: Path, port: int, pacs: Pacs, rng: random.Random, *, local: bool
) -> dict[str, Callable[[], object]]:
    """Start the services. Returns the faults, each of which is over when it returns."""
    redis_port, config = free_port(), folder / "preread.toml"
    broker = "" if local else f'broker_url = "redis://{HOST}:{redis_port}/0"'
    config.write_text(_CONFIG.format(port=port, pacs_port=pacs.port, broker=broker))

    def service(name: str, *command: object) -> Service:
        started = Service(command, folder / f"{name}.log")
        stack.callback(started.stop)
        return started

    def linger() -> None:
        time.sleep(rng.uniform(1, 4))

    def pacs_away() -> None:
        pacs.stop()
        linger()
        pacs.start()

    def pacs_refusing() -> None:
        pacs.answer = rng.choice((0xA700, 0x0110, DROP))
        linger()
        pacs.answer = 0

    def disk_full() -> None:
        with filled(folder / "disk"):
            linger()

    def redis_emptied() -> None:
        with suppress(redis.RedisError), redis.Redis(HOST, redis_port) as client:
            client.flushall()

    preread = (sys.executable, "-m", "preread")
    gateway = service("gateway", *preread, "run", "--config", config)
    faults: dict[str, Callable[[], object]] = {
        "gateway killed": gateway.kill,
        "PACS away": pacs_away,
        "PACS refusing": pacs_refusing,
        "disk full": disk_full,
    }
    if local:
        return faults | {"worker's child killed": gateway.kill_children}
    server = service("redis", "redis-server", "--port", redis_port, "--bind", HOST, "--save", "")
    workers = [service(f"worker{n}", *preread, "worker", "--config", config) for n in range(_WORKERS)]
    return faults | {
        "worker killed": lambda: rng.choice(workers).kill(),
        "worker's child killed": lambda: rng.choice(workers).kill_children(),
        "Redis killed": server.kill,
        "Redis emptied": redis_emptied,
    }


def _settled_trails(ledger: Path) -> dict[str, list[Entry]]:
    """Wait, touching nothing, until all work is done or none has moved for a long time."""
    with closing(Database(ledger)) as database:
        before, deadline = None, 0.0
        while any(
            left := (Jobs(database).count_unfinished(), sum(Outbox(database).count_pending().values()))
        ):
            if left != before:
                before, deadline = left, time.monotonic() + _SETTLE_SECONDS
            elif time.monotonic() > deadline:
                break
            time.sleep(0.5)
        trails = defaultdict(list)
        for entry in trail(database):
            trails[entry["study_uid"]].append(entry)
    return trails


typer.run(main)
