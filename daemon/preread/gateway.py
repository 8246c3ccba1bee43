"""The daemon: intake, dispatch and delivery around one spool and one ledger."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import structlog

from preread.config import Config, Mode
from preread.delivery.courier import Courier
from preread.dispatch.carrier import Carrier
from preread.dispatch.dispatcher import Dispatcher, Plan
from preread.dispatch.local import LocalWorkers
from preread.housekeeping import Housekeeping
from preread.intake.completion import Completion
from preread.intake.receiver import MEGABYTE, Receiver
from preread.intake.registrar import Registrar
from preread.intake.server import Server
from preread.ledger.arrivals import Arrivals
from preread.ledger.database import LEDGER, Database
from preread.ledger.jobs import Jobs
from preread.ledger.outbox import Outbox
from preread.ledger.results import Results
from preread.ledger.retention import Retention
from preread.loop import Loop, stop_all
from preread.spool import Spool
from preread_inference.bundle import hashes
from preread_inference.errors import OperatorError

log = structlog.get_logger(__name__)

FINISH_SECONDS, _SENDERS_FINISH_SECONDS = 15, 5


@dataclass(frozen=True)
class Gateway:
    jobs: Jobs
    results: Results
    outbox: Outbox


@contextmanager
def running(config: Config, clock: Callable[[], float] = time.time) -> Iterator[Gateway]:
    """Listens last and stops listening first."""
    plan = _plan(config)
    with ExitStack() as stack:
        spool = stack.enter_context(_own_data_dir(config))
        database = Database(config.data_dir / LEDGER)
        stack.callback(database.close)
        arrivals, jobs, outbox = Arrivals(database), Jobs(database), Outbox(database)
        results = Results(database, config.destinations)
        for name in outbox.count_pending().keys() - {destination.name for destination in config.destinations}:
            log.warning("results wait for a destination that is no longer configured", destination=name)

        couriers = [
            Courier(config.listen.ae_title, each, spool, outbox, clock) for each in config.destinations
        ]

        def wake_couriers() -> None:
            for courier in couriers:
                courier.loop.wake()

        carrier = _carrier(config, lambda: dispatch.wake())
        dispatcher = Dispatcher(config.queue, plan, spool, jobs, results, carrier, clock, wake_couriers)
        dispatch: Loop = Loop("dispatch", dispatcher.step)
        completion = Loop("completion", Completion(config.listen, arrivals, clock, dispatch.wake).close_due)
        registrar = Registrar(spool, arrivals, dispatch.wake, completion.wake)
        housekeeping = Loop(
            "housekeeping", Housekeeping(config.storage, spool, Retention(database), clock).step
        )
        limits = (config.listen.max_object_mb * MEGABYTE, config.storage.min_free_mb * MEGABYTE)
        server = Server(config.listen, Receiver(spool, arrivals, registrar, clock, *limits))

        stack.callback(carrier.stop)
        carrier.start()
        registrar.recover(clock())
        loops = [*(courier.loop for courier in couriers), dispatch, completion, registrar.loop, housekeeping]
        stack.callback(stop_all, loops)
        for loop in loops:
            loop.start()
        server.start()
        stack.callback(_finish, server, dispatcher, couriers)
        log.info(
            "listening", ae_title=config.listen.ae_title, host=config.listen.host, port=config.listen.port
        )
        yield Gateway(jobs, results, outbox)


def _finish(server: Server, dispatcher: Dispatcher, couriers: Sequence[Courier]) -> None:
    """Whatever is not done in time is taken up at the next start."""
    log.info("stopping")
    deadline = time.monotonic() + FINISH_SECONDS
    server.stop(_SENDERS_FINISH_SECONDS)
    dispatcher.draining = True
    while time.monotonic() < deadline and (dispatcher.busy or any(courier.busy for courier in couriers)):
        time.sleep(0.05)


def _plan(config: Config) -> Plan:
    bundles = config.bundles()
    modes = config.modes(bundles)
    for name, mode in modes.items():
        bundle = bundles[name].id
        log.info("analysis", name=name, mode=str(mode), bundle=bundle.name, version=bundle.version)
    if not config.destinations:
        log.warning("no destination is configured: results are recorded and not sent")
    return Plan(hashes(bundles), tuple(name for name, mode in modes.items() if mode is Mode.SEND))


def _carrier(config: Config, on_done: Callable[[], None]) -> Carrier:
    if config.queue.broker_url is None:
        return LocalWorkers(config, on_done)
    from preread.dispatch.broker import Broker  # Celery is slow to import

    return Broker(config.queue)


@contextmanager
def _own_data_dir(config: Config) -> Iterator[Spool]:
    spool = Spool.under(config.data_dir)
    with ExitStack() as stack:
        try:
            spool.make_folder(config.data_dir)
            lock = stack.enter_context((config.data_dir / "gateway.lock").open("w"))
            os.fchmod(lock.fileno(), 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            spool.prepare()
        except BlockingIOError:
            raise OperatorError(f"data_dir: another `preread run` is using {config.data_dir}") from None
        except OSError as error:
            raise OperatorError(f"data_dir: cannot write to {config.data_dir}: {error.strerror}") from None
        yield spool
