"""A sender, and a PACS that misbehaves on cue."""

import time
from contextlib import contextmanager

from pynetdicom import AE, evt

from preread.config import Destination
from preread.demo import free_port
from preread.network import tune_connection
from preread.results.kinds import SOP_CLASSES
from preread.waiting import sleep_until_needed

DROP = object()


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


@contextmanager
def association(port, contexts, called="PREREAD", calling="MODALITY"):
    entity = AE(calling)
    for context in contexts:
        entity.add_requested_context(*context)
    link = entity.associate(
        "127.0.0.1", port, ae_title=called, evt_handlers=[(evt.EVT_CONN_OPEN, tune_connection)]
    )
    # Left to itself, pynetdicom's idle thread now and then takes a quick answer from the one that asked.
    if link.is_established:
        sleep_until_needed(link)
    try:
        yield link
    finally:
        link.release()


def send(port, *datasets):
    contexts = {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}
    with association(port, contexts) as link:
        return [link.send_c_store(each).Status for each in datasets]


class Pacs:
    def __init__(self):
        self.port = free_port()
        self.answers = []
        self.offered = []
        self.stored = []
        self.associations = []
        self._entity = AE("PACS")

    def destination(self, **settings):
        return Destination(
            **{"name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": self.port} | settings
        )

    def start(self, classes=None, syntaxes=None):
        for sop_class in classes or SOP_CLASSES.values():
            self._entity.add_supported_context(sop_class, syntaxes)
        handlers = [(evt.EVT_CONN_OPEN, tune_connection), (evt.EVT_C_STORE, self._store)]
        handlers.append((evt.EVT_ACCEPTED, lambda event: self.associations.append(event.assoc)))
        self._entity.start_server(("127.0.0.1", self.port), block=False, evt_handlers=handlers)
        return self

    def of(self, dataset):
        """What it has stored in that dataset's study."""
        return [each for each in self.stored if each.StudyInstanceUID == dataset.StudyInstanceUID]

    def stop(self):
        self._entity.shutdown()

    def _store(self, event):
        self.offered.append(event.encoded_dataset(include_meta=False))
        answer = self.answers.pop(0) if self.answers else 0
        if answer is DROP:
            event.assoc.abort()
            return 0
        if answer == 0 or answer >> 12 == 0xB:
            dataset = event.dataset
            dataset.file_meta = event.file_meta
            self.stored.append(dataset)
        return answer
