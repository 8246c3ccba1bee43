"""The gateway's parts in one thread, with a clock and a carrier that the test controls."""

from pydicom import dcmread

from harness.images import encoded
from preread.config import Destination, Listen, Queue
from preread.dispatch.dispatcher import Dispatcher, Plan
from preread.dispatch.job import Worker, run_job
from preread.intake.completion import Completion
from preread.intake.receiver import Incoming, Receiver
from preread.intake.registrar import Registrar
from preread.ledger.arrivals import Arrivals, AssociationState
from preread.ledger.database import Database
from preread.ledger.jobs import Jobs
from preread.ledger.outbox import Outbox
from preread.ledger.results import Results
from preread.spool import Spool

PACS = Destination(name="pacs", ae_title="PACS", host="127.0.0.1", port=1)


class Bench:
    capacity = 8

    def __init__(self, folder, reader):
        self.now = 1000.0
        self.spool = Spool.under(folder)
        self.spool.prepare()
        self.database = Database(folder / "ledger.sqlite3")
        self.arrivals, self.outbox = Arrivals(self.database), Outbox(self.database)
        self.registrar = Registrar(self.spool, self.arrivals, lambda: None, lambda: None)
        self.receiver = Receiver(self.spool, self.arrivals, self.registrar, self.clock, 10**9, 0)
        self.restart(reader)

    def restart(self, reader, send=("pleural_effusion",), destinations=(PACS,), **listen):
        self.queue = []
        self.worker = Worker(self.spool, reader)
        plan = Plan({name: bundle.id.sha256 for name, bundle in reader.bundles.items()}, send)
        ledger = Jobs(self.database), Results(self.database, destinations)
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
        association = self.arrivals.open_association(sender, "127.0.0.1", self.now)
        for dataset in datasets:
            incoming = Incoming(self.receiver, dataset.SOPInstanceUID, b"")
            incoming.write(encoded(dataset))
            self.receiver.keep(incoming, association)
            incoming.discard()
        while self.registrar.busy:
            self.registrar.step()
        if ending:
            self.arrivals.end_association(association, ending, self.now)
        return association

    def work(self, *datasets):
        """Receive the datasets and do every job."""
        self.receive(*datasets)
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

    def column(self, query):
        with self.database.transaction() as db:
            return [row[0] for row in db.execute(query)]
