"""Check an installation part by part, and say how to mend what fails."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from preread.config import AnyDestination, Config
from preread.delivery.channel import NotStoredError, channel_to
from preread.dispatch.carrier import CarrierError
from preread.intake.receiver import MEGABYTE
from preread.ledger.database import LEDGER, Database
from preread.ledger.people import People
from preread.library import Library
from preread.operations.status import gateway_problems
from preread.operations.words import counted
from preread.presence import GatewayPresence, WorkerPresence
from preread.spool import Spool
from preread.tls import server_context
from preread.web.server import bound
from preread_inference.bundle import Bundle
from preread_inference.errors import OperatorError
from preread_inference.reader import Reader, shipped_folders
from preread_inference.runtime import Device, Runtime, gpu_present

_SLOW_SYNC_SECONDS = 0.05
_NETWORK_FILESYSTEMS = ("nfs", "nfs4", "cifs", "smb3", "fuse.sshfs", "ceph", "fuse.glusterfs")


@dataclass(frozen=True)
class Check:
    name: str
    outcome: Literal["ok", "warning", "failed"]
    detail: str
    mend: str | None = None


def checks(source: Path, *, worker: bool) -> Iterator[Check]:
    """On a worker's host, only what a worker needs."""
    try:
        config = Config.from_toml(source)
        for listener in () if worker else (config.listen, config.web):
            if listener.tls:
                server_context(listener.tls)
    except OperatorError as error:
        yield Check(
            "configuration", "failed", str(error), "Correct it: conf/preread.toml describes each key."
        )
        return
    yield Check("configuration", "ok", str(source))
    parts = [_mount, _broker, _models] if worker else [_disk, _ledger, _gateway, _broker, _workers, _models]
    for part in parts:
        yield from _guarded(part.__name__.lstrip("_"), partial(part, config))
    for destination in () if worker else config.destinations:
        yield echo(config, destination)
    if not (worker or config.destinations):
        yield Check(
            "destinations", "warning", "there are none, so no result is sent", "Add [[destinations]]."
        )


def echo(config: Config, destination: AnyDestination) -> Check:
    name = f"destination {destination.name}"
    try:
        with closing(channel_to(destination, config.listen.ae_title)) as channel:
            return Check(name, "ok", f"{destination.address}: {channel.echo()}")
    except (NotStoredError, OperatorError) as error:
        mend = (
            f"Check the address, any firewall, and that it lets {config.listen.ae_title} in from here. "
            "If it refuses a kind of object, allow that there, or leave it out of `objects`."
        )
        return Check(name, "failed", f"{destination.address}: {error}", mend)


def bundles_in_use(config: Config) -> dict[str, Bundle]:
    """The configured ones, and in their place any that has been promoted."""
    configured, spool = config.bundles(), Spool.under(config.data_dir)
    announced = Library(spool).announced() or {}
    return configured | {
        name: bundle
        for name, bundle in announced.items()
        if name in configured and configured[name].folder == shipped_folders()[name]
    }


def _guarded(name: str, part: Callable[[], Iterator[Check]]) -> Iterator[Check]:
    try:
        yield from part()
    except (OperatorError, OSError) as error:
        as_user = "Run this as the service's user, who must own data_dir: sudo -u preread preread doctor"
        yield Check(
            name,
            "failed",
            str(error),
            as_user if isinstance(error, OSError) else "Mend that, and check again.",
        )


def _disk(config: Config) -> Iterator[Check]:
    folder = next(each for each in (config.data_dir, *config.data_dir.parents) if each.exists())
    free_mb, least_mb = Spool(folder).free_bytes // MEGABYTE, config.storage.min_free_mb
    room = "Make room, or shorten storage.images_hours and results_days."
    if free_mb < least_mb:
        yield Check("disk", "failed", f"{free_mb:,} MB free, so senders are turned away", room)
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        began = time.monotonic()
        file.write(bytes(MEGABYTE // 2))
        os.fsync(file.fileno())
        seconds = time.monotonic() - began
    detail = f"{free_mb:,} MB free in {folder}; a slice syncs in {1000 * seconds:.0f} ms"
    if _filesystem(folder) in _NETWORK_FILESYSTEMS:
        yield Check(
            "disk", "failed", "data_dir is on a network share", "Move it to a local disk: SQLite needs one."
        )
    elif free_mb < 3 * least_mb or seconds > _SLOW_SYNC_SECONDS:
        yield Check(
            "disk", "warning", detail, room if free_mb < 3 * least_mb else "Intake will be slow: use an SSD."
        )
    else:
        yield Check("disk", "ok", detail)


def _filesystem(folder: Path) -> str:
    table = Path("/proc/mounts")
    mounts = [line.split()[1:3] for line in table.read_text().splitlines()] if table.exists() else []
    own = [(len(place), kind) for place, kind in mounts if folder.resolve().is_relative_to(place)]
    return max(own, default=(0, ""))[1]


def _mount(config: Config) -> Iterator[Check]:
    spool = Spool.under(config.data_dir)
    if spool.mounted and os.access(spool.root, os.W_OK):
        yield Check("spool", "ok", str(spool.root))
    else:
        mend = "Mount the gateway's spool there, under the same numeric user."
        yield Check("spool", "failed", f"{spool.root} is not the gateway's spool, or cannot be written", mend)


def _ledger(config: Config) -> Iterator[Check]:
    if not (path := config.data_dir / LEDGER).exists():
        yield Check("ledger", "ok", "it will be made at the first start")
        return
    with closing(Database(path)) as database:
        users = People(database).users()
    yield Check("ledger", "ok", f"{path.stat().st_size / MEGABYTE:,.1f} MB")
    if config.web.console and not users:
        yield Check("console", "warning", "nobody can log in", "preread users add NAME")


def _gateway(config: Config) -> Iterator[Check]:
    if gateway := GatewayPresence.find(config.data_dir):
        problems = list(gateway_problems(gateway))
        yield from (Check("gateway", "failed", each, "See docs/runbook.md.") for each in problems)
        yield from [Check("gateway", "ok", f"{gateway.listening}, and {gateway.web_url}")] * (not problems)
        return
    yield Check("gateway", "warning", "it is not running", "systemctl start preread.target")
    for table, listener in (("listen", config.listen), ("web", config.web)):
        try:
            bound(listener.host, listener.port).close()
        except PermissionError:
            continue  # the unit may bind a low port
        except OSError as error:
            yield Check(
                f"{table} port", "failed", str(error.strerror), f"Change {table}.port, or stop what has it."
            )


def _broker(config: Config) -> Iterator[Check]:
    if config.queue.broker_url is None:
        yield Check("broker", "ok", "none: the gateway runs the workers itself")
        return
    from preread.dispatch.broker import Broker  # Celery is slow to import

    try:
        yield Check("broker", "ok", f"Redis answers, and holds {counted(Broker(config).backlog(), 'job')}")
    except CarrierError as error:
        yield Check(
            "broker", "failed", str(error), "Start Redis, and check queue.broker_url and its password."
        )


def _workers(config: Config) -> Iterator[Check]:
    gateway = GatewayPresence.find(config.data_dir)
    if config.queue.broker_url is None and gateway is None:
        return
    workers = (
        WorkerPresence.all(Spool.under(config.data_dir))
        if config.queue.broker_url
        else gateway and gateway.workers
    )
    if workers:
        yield Check("workers", "ok", ", ".join(each.words for each in workers))
    else:
        yield Check(
            "workers", "failed", "none is in service", "systemctl start preread-worker@0, and read its log."
        )


def _models(config: Config) -> Iterator[Check]:
    bundles = bundles_in_use(config)
    reader = Reader(bundles, Runtime(config.device))
    mend = "Install the NVIDIA driver and preread[cuda], check `nvidia-smi`, then run `preread doctor --gpu`."
    try:
        reader.warm_up()
    except OperatorError as error:
        on_gpu = reader.runtime.device is Device.CUDA
        yield Check(
            "gpu" if on_gpu else "models", "failed", str(error), mend if on_gpu else "Install them again."
        )
        return
    yield Check("models", "ok", f"{len(bundles)} bundles give their known answers on {reader.runtime.device}")
    if reader.runtime.device is Device.CUDA or config.device is Device.CPU or not gpu_present():
        yield Check("gpu", "ok", "in use" if reader.runtime.device is Device.CUDA else "none in use")
    else:
        yield Check("gpu", "warning", "a card is present but unusable, so the models run on the CPU", mend)
