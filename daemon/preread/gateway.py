"""The daemon: intake, dispatch, delivery and the web port around one spool and one ledger."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import filterfalse

import structlog

from preread import __version__, logs
from preread.config import Config
from preread.delivery.courier import Courier
from preread.dispatch.carrier import Carrier
from preread.dispatch.dispatcher import Dispatcher
from preread.dispatch.local import LocalWorkers
from preread.housekeeping import Housekeeping
from preread.intake.completion import Completion
from preread.intake.receiver import Receiver
from preread.intake.registrar import Registrar
from preread.intake.server import Server
from preread.ledger.arrivals import Arrivals
from preread.ledger.database import LEDGER, Database
from preread.ledger.deployments import Deployments
from preread.ledger.jobs import Jobs
from preread.ledger.outbox import Outbox
from preread.ledger.results import Results
from preread.ledger.retention import Retention
from preread.library import Library
from preread.lineup import Lineup
from preread.loop import Loop, stop_all
from preread.presence import GatewayPresence
from preread.reloading import reloadable
from preread.routing import Router
from preread.spool import Spool
from preread.web.server import WebServer
from preread_inference.bundle import Bundle
from preread_inference.errors import OperatorError

log = structlog.get_logger(__name__)

FINISH_SECONDS, _SENDERS_FINISH_SECONDS = 15, 5
_WATCH_SECONDS = 0.5


class Gateway:
    def __init__(self, config: Config, spool: Spool, database: Database, clock: Callable[[], float]) -> None:
        self.config, self.spool, self._database, self.clock = config, spool, database, clock
        self.config_fault: str | None = None
        self._started_at, self._seen_version, self._changing = clock(), database.version, threading.Lock()
        self.lineup = self._lineup(config, config.bundles())
        self._arrivals, self.jobs, self.outbox = (
            Arrivals(database, Router(config)),
            Jobs(database),
            Outbox(database),
        )
        self.results = Results(database, config)
        self._couriers: list[Courier] = []
        self._couriers = self._couriers_for(config)
        self._carrier = _carrier(config, lambda: self._dispatch.wake())
        self._dispatcher = Dispatcher(
            config.queue,
            self.lineup.plan,
            spool,
            self.jobs,
            self.results,
            self._carrier,
            clock,
            self._wake_couriers,
        )
        self._dispatch: Loop = Loop("dispatch", self._dispatcher.step)
        self._completion = Completion(config.listen, self._arrivals, clock, self._dispatch.wake)
        completion = Loop("completion", self._completion.close_due)
        self._registrar = Registrar(spool, self._arrivals, self._wake, completion.wake)
        self._housekeeping = Housekeeping(config.storage, spool, Retention(database), clock)
        self.receiver = Receiver(config, spool, self._arrivals, self._registrar, clock)
        self._server = Server(config.listen, self.receiver)
        self._web = WebServer(self)
        housekeeping = Loop("housekeeping", self._housekeeping.step, patience_seconds=900)
        self._loops = [
            self._dispatch,
            completion,
            self._registrar.loop,
            housekeeping,
            Loop("watch", self._watch),
        ]

    def start(self, stack: ExitStack, *, web: bool) -> None:
        """Listens last, and leaves it to the stack to stop listening first."""
        self._announce()
        stack.callback(self._carrier.stop)
        self._carrier.start()
        self._registrar.recover(self.clock())
        stack.callback(lambda: stop_all(self._all_loops))
        for loop in self._all_loops:
            loop.start()
        self._server.start()
        stack.callback(self._finish)
        if web:
            self._web.start()

    def reload(self, wanted: Config) -> None:
        """It disturbs no association or job. If it raises OperatorError, nothing has changed."""
        with self._changing:
            config, left = reloadable(self.config, wanted)
            lineup, couriers = self._lineup(config, config.bundles()), self._couriers_for(config)
            self._server.reconfigure(config.listen)
            self.config = self.receiver.config = self.results.config = config
            self._arrivals.router, self._completion.settings = Router(config), config.listen
            self._housekeeping.settings, self.lineup = config.storage, lineup
            stop_all([courier.loop for courier in self._couriers if courier not in couriers])
            for courier in couriers:
                if courier not in self._couriers:
                    courier.loop.start()
            self._couriers = couriers
            logs.set_level(config.log_level)
            self._announce()
            self.config_fault = f"{', '.join(left)} changed, which takes a restart" if left else None

    def presence(self) -> GatewayPresence:
        workers, listen = self._carrier.workers(), self.config.listen
        loops = [*self._all_loops, *self._server.loops]
        stuck = [f"the {loop.name} thread is stuck" for loop in loops if loop.stuck]
        hindered = [f"the {loop.name} thread fails: see the log" for loop in loops if loop.failing]
        if not (self._server.listening or self._dispatcher.draining):
            stuck.append("the DICOM listener has ended")
        if isinstance(self._carrier, LocalWorkers):
            stuck += ["the workers finish no job"] * bool(workers and self._dispatcher.stalled)
            hindered += ["no worker process is in service: see the log"] * (not workers)
        try:
            self.receiver.require_space()
        except OSError as error:
            hindered.append(f"senders are turned away: {error.strerror}")
        return GatewayPresence(
            pid=os.getpid(),
            version=__version__,
            started_at=self._started_at,
            listening=f"{listen.ae_title}@{listen.host}:{listen.port}",
            web_url=self.config.web.url if self._web.serving else None,
            web_fault=self._web.fault,
            config_fault=self.config_fault,
            broker_is_down=self._dispatcher.broker_is_down,
            workers=tuple(workers),
            stuck=tuple(stuck),
            hindered=(*hindered, *["it is stopping"] * self._dispatcher.draining),
        )

    @property
    def _all_loops(self) -> list[Loop]:
        return [*(courier.loop for courier in self._couriers), *self._loops]

    def _lineup(self, config: Config, configured: dict[str, Bundle]) -> Lineup:
        library = Library(self.spool)
        for bundle in filterfalse(library.ships, configured.values()):
            library.add(bundle)
        return Lineup.of(config, Deployments(self._database), configured)

    def _couriers_for(self, config: Config) -> list[Courier]:
        """One that uses TLS is made anew, because its files may have been renewed."""
        kept = {each.destination: each for each in self._couriers if not each.destination.tls}
        return [
            kept.get(each) or Courier(config.listen.ae_title, each, self.spool, self.outbox, self.clock)
            for each in config.destinations
        ]

    def _announce(self) -> None:
        self._dispatcher.plan = plan = self.lineup.plan
        Library(self.spool).announce(plan.bundles)
        for name, mode in self.lineup.modes.items():
            bundle = self.lineup.active[name].id
            log.info("analysis", name=name, mode=str(mode), bundle=bundle.name, version=bundle.version)
        if not self._couriers:
            log.warning("no destination is configured: results are recorded and not sent")
        for name in self.outbox.count_pending().keys() - {each.name for each in self.config.destinations}:
            log.warning("results wait for a destination that is no longer configured", destination=name)

    def _watch(self) -> float:
        """Take up what the console or a command has written into the ledger."""
        if (version := self._database.version) != self._seen_version:
            self._dispatch.wake()
            for courier in self._couriers:
                courier.resume()
            with self._changing:
                if (lineup := self._lineup(self.config, self.lineup.configured)).plan != self.lineup.plan:
                    self.lineup = lineup
                    self._announce()
            self._seen_version = version
        return _WATCH_SECONDS

    def _wake(self) -> None:
        self._dispatch.wake()
        self._wake_couriers()

    def _wake_couriers(self) -> None:
        for courier in self._couriers:
            courier.loop.wake()

    def _finish(self) -> None:
        """Whatever is not done in time is taken up at the next start."""
        log.info("stopping")
        deadline = time.monotonic() + FINISH_SECONDS
        self._web.stop()
        self._server.stop(_SENDERS_FINISH_SECONDS)
        self._dispatcher.draining = True
        while time.monotonic() < deadline and (
            self._dispatcher.busy or any(courier.busy for courier in self._couriers)
        ):
            time.sleep(0.05)


@contextmanager
def running(config: Config, clock: Callable[[], float] = time.time, *, web: bool = True) -> Iterator[Gateway]:
    with ExitStack() as stack:
        spool = stack.enter_context(_own_data_dir(config))
        database = stack.enter_context(closing(Database(config.data_dir / LEDGER)))
        gateway = Gateway(config, spool, database, clock)
        gateway.start(stack, web=web)
        yield gateway


def _carrier(config: Config, on_done: Callable[[], None]) -> Carrier:
    if config.queue.broker_url is None:
        return LocalWorkers(config, on_done)
    from preread.dispatch.broker import Broker  # Celery is slow to import

    return Broker(config)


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
