"""Modalities that try until they are answered, and a PACS that remembers everything."""

import hashlib
import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from pynetdicom import AE, evt
from pynetdicom.events import Event

from benchmarks.chaos.studies import Study
from preread.demo import free_port
from preread.network import tune_connection
from preread.results.kinds import SOP_CLASSES

HOST = "127.0.0.1"
DROP = -1


@dataclass(frozen=True)
class Stored:
    sop_class_uid: str
    patient_id: str
    revised: bool
    digest: str


class Pacs:
    def __init__(self) -> None:
        self.port = free_port()
        self.answer = 0
        self.studies: dict[str, dict[str, set[Stored]]] = defaultdict(lambda: defaultdict(set))
        """By study and instance UID. Two different objects under one UID are both kept."""
        self.stores = 0
        self._entity = AE("PACS")
        for sop_class in SOP_CLASSES.values():
            self._entity.add_supported_context(sop_class)

    def start(self) -> None:
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_CONN_OPEN, tune_connection),
            (evt.EVT_C_STORE, self._store),
        ]
        self._entity.start_server((HOST, self.port), block=False, evt_handlers=handlers)

    def stop(self) -> None:
        self._entity.shutdown()

    def _store(self, event: Event) -> int:
        answer, dataset = self.answer, event.dataset
        if answer in (0, DROP):
            digest = hashlib.sha256(event.encoded_dataset(include_meta=False)).hexdigest()
            stored = Stored(
                dataset.SOPClassUID, dataset.PatientID, "REVISED" in dataset.SeriesDescription, digest
            )
            self.studies[dataset.StudyInstanceUID][dataset.SOPInstanceUID].add(stored)
            self.stores += 1
        if answer == DROP:
            # The worst case: it has the object, and preread cannot know.
            event.assoc.abort()
        return max(answer, 0)


class Modality(threading.Thread):
    def __init__(self, title: str, port: int, studies: list[Study], pause_seconds: float) -> None:
        super().__init__(daemon=True)
        self._title, self._port, self._studies, self._pause_seconds = title, port, studies, pause_seconds
        self.acknowledged = self.retries = self.told_disk_low = 0

    def run(self) -> None:
        for study in self._studies:
            while not self._send(study):
                self.retries += 1
                time.sleep(0.5)
            self.acknowledged += 1
            time.sleep(self._pause_seconds)

    def _send(self, study: Study) -> bool:
        datasets, entity = study.datasets(), AE(self._title)
        entity.acse_timeout = entity.dimse_timeout = 20
        entity.add_requested_context(datasets[0].SOPClassUID, datasets[0].file_meta.TransferSyntaxUID)
        link = entity.associate(
            HOST, self._port, ae_title="PREREAD", evt_handlers=[(evt.EVT_CONN_OPEN, tune_connection)]
        )
        try:
            for dataset in datasets:
                status = link.send_c_store(dataset).get("Status")
                self.told_disk_low += status == 0xA700
                if status != 0:
                    return False
        except RuntimeError:  # there is no association
            return False
        finally:
            link.release()
        return True
