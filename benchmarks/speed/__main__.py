"""python -m benchmarks.speed [PART…], on a quiet machine and as root."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Annotated

import typer
from pydicom import Dataset
from pynetdicom import AE

from benchmarks.machine import private_network
from benchmarks.speed import hosts, nodes
from benchmarks.speed.images import Images
from benchmarks.speed.ledger import at_size
from benchmarks.speed.nodes import Node, wait_for
from preread.delivery.courier import LINGER_SECONDS

_ROUNDS = 5
_UNFINISHED = """SELECT (SELECT COUNT(*) FROM jobs WHERE state IN ('waiting', 'running'))
    + (SELECT COUNT(*) FROM associations WHERE state = 'open')
    + (SELECT COUNT(*) FROM series WHERE state = 'receiving')"""


def intake(images: Images, pacs: Node) -> Iterator[str]:
    """preread's time runs until its ledger has every slice."""
    with ExitStack() as stack:
        ours = stack.enter_context(nodes.preread(images.folder, pacs, nodes.ALL_OFF))
        peers = {"Orthanc": nodes.orthanc(images.folder), "storescp, unsynced": nodes.storescp(images.folder)}
        receivers = {"preread": ours} | {name: stack.enter_context(peer) for name, peer in peers.items()}
        for senders in (1, 4):
            rates: dict[str, list[float]] = {name: [] for name in receivers}
            for _ in range(_ROUNDS):
                studies = [images.study(images.ct, 600 // senders) for _ in range(senders)]
                for name, node in receivers.items():
                    os.sync()
                    began = time.time()
                    sending = [node.start_sending([study]) for study in studies]
                    if any(each.wait() for each in sending):
                        raise SystemExit(f"storescu failed with {name}")
                    if node is ours:
                        wait_for(
                            lambda: not ours.count("SELECT COUNT(*) FROM associations WHERE state = 'open'")
                        )
                    rates[name].append(600 / (time.time() - began))
                    wait_for(lambda: not ours.count(_UNFINISHED), every=0.1)
                for study in studies:
                    shutil.rmtree(study)
            own = median(rates.pop("preread"))
            against = (
                f"{name} {median(each):.0f} ({own / median(each):.2f}x)" for name, each in rates.items()
            )
            yield f"{senders} senders: {own:.0f} slices/s; {'; '.join(against)}"


def _span(
    node: Node, pacs: Node, study: Path, objects: int, options: Sequence[str] = ()
) -> tuple[float, float]:
    """Until the last result is stored: from the start of the sender, and from its release."""
    began = time.time()
    node.send(study, options=options)
    released = time.time()
    wait_for(lambda: len(pacs.stored_at(study)) >= objects, every=0.05)
    time.sleep(0.3 + LINGER_SECONDS)  # so that the next study finds no association open
    stored = max(pacs.stored_at(study))
    shutil.rmtree(study)
    return stored - began, stored - released


def latency(images: Images, pacs: Node) -> Iterator[str]:
    work: dict[str, tuple[list[Dataset], int, int, list[str]]] = {
        "film of 1 megapixel": (images.film, 1, 2, []),
        "film of 9 megapixels, JPEG 2000": (images.large_film, 1, 2, ["-xv"]),
        "CT of 300 slices": (images.ct, 300, 1, []),
    }
    with (
        nodes.preread(images.folder, pacs, nodes.AS_THE_BASELINE) as ours,
        nodes.baseline(images.folder, pacs) as peer,
    ):
        for name, (sources, count, results, options) in work.items():
            rounds = [
                [
                    _span(node, pacs, images.study(sources, count), results * each, options)
                    for node, each in ((ours, 3), (peer, 2))
                ]
                for _ in range(_ROUNDS + 2)
            ][2:]
            own, theirs = (median(each[side][0] for each in rounds) for side in (0, 1))
            after_release = median(each[0][1] for each in rounds)
            against = f"baseline {theirs:.3f} s ({theirs / own:.2f}x)"
            yield f"{name}: {own:.3f} s, {after_release:.3f} s after the release; {against}"


def backlog(images: Images, pacs: Node) -> Iterator[str]:
    """Nine films to one CT of 100 slices. The baseline queues in memory, so it gets a tenth as many."""

    def mixed(count: int) -> list[Path]:
        return [
            images.study(images.film) if index % 10 else images.study(images.ct, 100)
            for index in range(count)
        ]

    def per_minute(node: Node, studies: list[Path], objects: int, meanwhile: Callable[[], None]) -> float:
        began, waiting = (
            time.time(),
            {study: objects * (2 if index % 10 else 1) for index, study in enumerate(studies)},
        )
        for start in range(0, len(studies), 10):
            node.send(*studies[start : start + 10])
        meanwhile()
        for study, expected in waiting.items():
            wait_for(lambda: len(pacs.stored_at(study)) >= expected, 900, 0.5)  # noqa: B023
        ended = max(max(pacs.stored_at(study)) for study in studies)
        for study in studies:
            shutil.rmtree(study)
            shutil.rmtree(pacs.folder / "in" / f"s_{study.name}")
        return 60 * len(studies) / (ended - began)

    urgent, notes = images.study(images.film, priority="STAT"), []
    with nodes.preread(images.folder, pacs, nodes.AS_THE_BASELINE) as ours:

        def send_urgent() -> None:
            ahead = ours.count(_UNFINISHED)
            notes.append(f"a STAT film with {ahead} studies waiting: {_span(ours, pacs, urgent, 6)[0]:.2f} s")

        own = per_minute(ours, mixed(1000), 3, send_urgent)
    with nodes.baseline(images.folder, pacs) as peer:
        theirs = per_minute(peer, mixed(100), 2, lambda: None)
    yield f"{own:.0f} studies/min; baseline {theirs:.0f} ({own / theirs:.2f}x)"
    yield from notes


def analyze(images: Images, _: Node) -> Iterator[str]:
    def timed(*paths: Path) -> tuple[float, float]:
        began, used = time.time(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, "-m", "preread", "analyze", "--json", *paths], check=True, capture_output=True
        )
        seconds = time.time() - began
        return seconds, (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used) / seconds

    film = images.study(images.film)
    yield f"one film, new process: {median(timed(film)[0] for _ in range(_ROUNDS)):.2f} s"
    for name, sources, counts in (
        ("films", images.film, (100, 1000)),
        ("slices of one CT", images.ct, (300, 3000)),
    ):
        for count in counts:
            seconds, cores = timed(folder := images.study(sources, count))
            shutil.rmtree(folder)
            yield f"{count} {name}: {seconds:.1f} s on {cores:.1f} cores"


def idle(images: Images, pacs: Node) -> Iterator[str]:
    with nodes.preread(images.folder, pacs, {}) as ours:
        entity = AE("MODALITY")
        entity.add_requested_context(images.ct[0].SOPClassUID)
        links = [entity.associate(nodes.HOST, ours.port, ae_title="PREREAD") for _ in range(8)]
        time.sleep(5)  # the console starts after the DICOM port opens
        before = ours.service.cpu_seconds()
        time.sleep(20)
        used, still_open = ours.service.cpu_seconds() - before, sum(link.is_established for link in links)
        entity.shutdown()
    yield f"{still_open} associations open: {used / 20:.1%} of a core"


def scale_out(images: Images, pacs: Node) -> Iterator[str]:
    """Each host is held to one core. Only draining is timed, so that the gateway needs little of them."""
    rates = []
    for count in (1, 2):
        broker = f'queue.broker_url = "{hosts.BROKER_URL}"'
        with ExitStack() as stack:
            ours = stack.enter_context(nodes.preread(images.folder, pacs, nodes.AS_THE_BASELINE, broker))
            ours.send(*(images.study(images.film) for _ in range(300)))
            stack.enter_context(hosts.redis(ours.folder))
            for number in range(count):
                stack.enter_context(hosts.worker_host(ours.folder, number, ours.folder / "data", number))
            began, left = time.time(), ours.count(_UNFINISHED)
            wait_for(lambda: not ours.count(_UNFINISHED), 300, 0.25)  # noqa: B023
            rates.append(60 * left / (time.time() - began))
    yield f"films/min: one host {rates[0]:.0f}, two hosts {rates[1]:.0f} ({rates[1] / rates[0]:.2f}x)"


def sizing(images: Images, pacs: Node) -> Iterator[str]:
    """With default settings, so the analyses in shadow count too."""
    with nodes.preread(images.folder, pacs, {}) as ours:
        spool = ours.folder / "data" / "spool"
        for name, sources, slices, count, options in (
            ("film of 1 megapixel", images.film, 1, 40, []),
            ("film of 9 megapixels, JPEG 2000", images.large_film, 1, 20, ["-xv"]),
            ("CT of 300 slices", images.ct, 300, 6, []),
        ):
            before = ours.service.cpu_seconds(), _megabytes(spool / "received"), _megabytes(spool / "jobs")
            for _ in range(count):
                ours.send(study := images.study(sources, slices), options=options)
                shutil.rmtree(study)
            wait_for(lambda: not ours.count(_UNFINISHED), every=0.1)
            time.sleep(1)
            after = ours.service.cpu_seconds(), _megabytes(spool / "received"), _megabytes(spool / "jobs")
            cpu, kept, made = ((new - old) / count for old, new in zip(before, after, strict=True))
            yield f"{name}: {cpu:.2f} core-seconds, {kept:.0f} MB of images, {made:.1f} MB of results"
        yield f"peak memory of the gateway, then of its children, MB: {ours.service.peak_megabytes()}"


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.*")) / 1e6


def ledger(images: Images, _: Node) -> Iterator[str]:
    for instances in (100_000, 1_000_000):
        yield from at_size(images.folder / f"ledger-{instances}", instances)


_PARTS = {
    part.__name__: part for part in (intake, latency, backlog, analyze, idle, scale_out, sizing, ledger)
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=", ".join(_PARTS))] = None,
    data: Path = Path("../shared/data"),
) -> None:
    private_network()  # Orthanc and storescp listen on every address
    with tempfile.TemporaryDirectory(prefix="preread-speed-") as folder:
        images = Images(data.resolve(), Path(folder))
        with nodes.storescp(images.folder, "--sort-on-study-uid", "s") as pacs:
            for name in parts or _PARTS:
                for line in _PARTS[name](images, pacs):
                    print(f"{name}: {line}", flush=True)


typer.run(main)
