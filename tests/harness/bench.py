"""The gateway's parts in one thread, with a clock and a carrier that the test controls."""

from pydicom import dcmread

from harness.images import encoded
from preread.config import Config, Destination, Listen, Queue, Storage
from preread.delivery.courier import Courier
from preread.dispatch.dispatcher import Dispatcher, Plan
from preread.dispatch.job import Worker, run_job
from preread.intake.completion import Completion
from preread.intake.receiver import Incoming, Receiver, Reception
from preread.intake.registrar import Registrar
from preread.ledger.arrivals import Arrivals, AssociationState
from preread.ledger.database import Database
from preread.ledger.jobs import Jobs
from preread.ledger.outbox import Outbox
from preread.ledger.results import Results
from preread.ledger.studies import Studies
from preread.operations.story import story
from preread.routing import Router
from preread.spool import Spool

PACS = Destination(name="pacs", ae_title="PACS", host="127.0.0.1", port=1)


class Bench:
    capacity = 8

    def __init__(self, folder, reader):
        self.now, self.folder, self.couriers = 1000.0, folder, []
        self.spool = Spool.under(folder)
        self.spool.prepare()
        self.database = Database(folder / "ledger.sqlite3")
        self.arrivals, self.outbox = Arrivals(self.database, None), Outbox(self.database)
        self.registrar = Registrar(self.spool, self.arrivals, lambda: None, lambda: None)
        self.receiver = Receiver(None, self.spool, self.arrivals, self.registrar, self.clock)
        self.restart(reader)

    def restart(self, reader, send=("pleural_effusion",), destinations=(PACS,), settings=None, **listen):
        self.queue = []
        self.worker = Worker(self.spool, reader)
        self.config = self.receiver.config = Config(
            **{"data_dir": self.folder, "storage": Storage(min_free_mb=1), "destinations": destinations}
            | (settings or {})
        )
        self.arrivals.router = Router(self.config)
        plan = Plan({name: bundle.id.sha256 for name, bundle in reader.bundles.items()}, send)
        ledger = Jobs(self.database), Results(self.database, self.config)
        self.dispatcher = Dispatcher(
            Queue(), plan, self.spool, *ledger, self, self.clock, lambda: None, self.clock
        )
        self.completion = Completion(Listen(**listen), self.arrivals, self.clock, lambda: None)

    def clock(self):
        return self.now

    def send(self, job):
        self.queue.append(job)

    def backlog(self):
        return len(self.queue)

    def receive(self, *datasets, ending=AssociationState.RELEASED, sender="MODALITY"):
        reception = Reception(self.receiver, sender, "127.0.0.1")
        reception.ledger_id = self.arrivals.open_association(sender, "127.0.0.1", self.now)
        for dataset in datasets:
            assert self.acknowledge(reception, dataset) == 0
        if ending:
            reception.end(ending)
        while self.registrar.busy:
            self.registrar.step()
        return reception

    def acknowledge(self, reception, dataset):
        incoming = Incoming(reception, dataset.SOPInstanceUID)
        incoming.write(encoded(dataset)[128:])
        return incoming.keep()

    def work(self, *datasets, sender="MODALITY"):
        """Receive the datasets and do every job."""
        self.receive(*datasets, sender=sender)
        self.dispatcher.step()
        while self.queue:
            run_job(self.queue.pop(0), self.worker)
            self.dispatcher.step()

    def work_series(self, datasets):
        """Receive CT slices, let the quiet period pass, and return what is delivered."""
        self.receive(*datasets)
        self.now += 11
        self.completion.close_due()
        self.work()
        return self.deliver()

    def deliver(self, destination="pacs"):
        objects = []
        while delivery := self.outbox.next_due(destination, self.now):
            objects.append(dcmread(self.spool.path(delivery.path)))
            self.outbox.delivered(delivery, None, self.now)
        return objects

    def courier(self, destination):
        self.couriers.append(Courier("PREREAD", destination, self.spool, self.outbox, self.clock))
        return self.couriers[-1]

    def close(self):
        for courier in self.couriers:
            courier._close()
        self.database.close()

    def story(self, wanted):
        studies = Studies(self.database)
        return story(studies.series(studies.find(wanted, 1)[0]))

    def column(self, query):
        with self.database.transaction() as db:
            return [row[0] for row in db.execute(query)]
