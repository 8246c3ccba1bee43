"""The whole way of a study on loopback: a sender, the real gateway, and a PACS that writes to a folder."""

import re
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from PIL import Image
from pydicom import uid
from pydicom.data import get_testdata_file
from pynetdicom import build_context, evt
from pynetdicom.events import Event

from preread import gateway, inputs
from preread.config import AnalysisSettings, Config, Destination, Listen, Mode, Queue, Storage
from preread.delivery.channel import NotStoredError
from preread.delivery.link import connect
from preread.network import application_entity, tune_connection
from preread.results.kinds import SOP_CLASSES
from preread.results.summary import summarise
from preread_inference import analyses
from preread_inference.errors import OperatorError, UnreadableImageError
from preread_inference.findings import Reading
from preread_inference.imaging.header import open_dicom

_HOST, _SENDER, _PACS = "127.0.0.1", "DEMO", "PACS"
# A chest, a lower leg that must be declined, and one slice of a head CT.
_SAMPLES = ("RG1_J2KR.dcm", "RG3_J2KI.dcm", "693_J2KR.dcm")
_STALL_SECONDS = 120


def sample_files() -> list[Path]:
    files = [get_testdata_file(name, download=False) for name in _SAMPLES]
    if not all(files):
        raise OperatorError("the sample images are missing: install pydicom-data, or name your own files")
    return [Path(str(file)) for file in files]


def rehearse(
    files: list[Path], out: Path, say: Callable[[str], None]
) -> tuple[list[dict[str, Any]], list[Path]]:
    """Returns the findings as the ledger has them, and the files that the PACS wrote."""
    out.mkdir(parents=True, exist_ok=True)
    sources = inputs.group(files)
    saved: list[Path] = []
    with tempfile.TemporaryDirectory(prefix="preread-demo-") as data_dir, _pacs(out, saved) as pacs:
        config = Config(
            data_dir=Path(data_dir),
            log_level="warning",
            listen=Listen(port=free_port(), quiet_seconds=1, whole_series_senders=(_SENDER,)),
            destinations=(pacs,),
            storage=Storage(min_free_mb=50),
            queue=Queue(workers=1),
            analyses=dict.fromkeys(analyses.installed(), AnalysisSettings(mode=Mode.SEND)),
        )
        say(f"Starting preread on {_HOST}:{config.listen.port} and a PACS on {_HOST}:{pacs.port}")
        with gateway.running(config, web=False) as running:
            say(f"Sending {len(files)} {'file' if len(files) == 1 else 'files'} by C-STORE")
            node = Destination(
                name="preread", ae_title=config.listen.ae_title, host=_HOST, port=config.listen.port
            )
            unsent = [_send(source, node) for source in sources]
            _wait_until_idle(running)
            by_source: dict[str, list[dict[str, Any]]] = {}
            for summary in running.results.summaries():
                by_source.setdefault(summary.pop("source_uid"), []).append(summary)
    lines = []
    for source, refusal in zip(sources, unsent, strict=True):
        about = {"path": str(source.paths[0]), "instances": len(source.paths)}
        lines += [
            about | line for line in ([summarise(refusal)] if refusal else by_source.get(source.uid, []))
        ]
    return lines, saved


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return int(probe.getsockname()[1])


def _send(source: inputs.Input, node: Destination) -> Reading | None:
    """Returns why the source did not arrive, if it did not."""
    if not (source.header and source.header.sop_class_uid and source.header.sop_instance_uid):
        return Reading.out_of_scope("not a DICOM image")
    try:
        headers = (open_dicom(path, pixels=False) for path in source.paths)
        pairs = {(header.SOPClassUID, header.file_meta.TransferSyntaxUID) for header in headers}
        with connect(_SENDER, node, [build_context(*pair) for pair in pairs]) as link:
            for path in source.paths:
                link.store(open_dicom(path))
    except (NotStoredError, UnreadableImageError, ValueError) as error:
        return Reading.failed(f"not sent: {error}")
    return None


def _wait_until_idle(running: gateway.Gateway) -> None:
    before, deadline = None, 0.0
    while any(left := (running.jobs.count_unfinished(), sum(running.outbox.count_pending().values()))):
        if left != before:
            before, deadline = left, time.monotonic() + _STALL_SECONDS
        elif time.monotonic() > deadline:
            raise OperatorError(f"nothing has moved for {_STALL_SECONDS} s: see the log above")
        time.sleep(0.05)


@contextmanager
def _pacs(out: Path, saved: list[Path]) -> Iterator[Destination]:
    def store(event: Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        description = re.sub(r"\W+", "-", dataset.SeriesDescription.lower()).removeprefix("preread-")
        path = out / f"{description}-{dataset.SOPInstanceUID[-8:]}.dcm"
        path.write_bytes(event.encoded_dataset())
        saved.append(path)
        if dataset.SOPClassUID == uid.SecondaryCaptureImageStorage:
            saved.append(path.with_suffix(".png"))
            Image.fromarray(dataset.pixel_array).save(saved[-1], compress_level=2)
        return 0

    entity = application_entity(_PACS)
    for sop_class in SOP_CLASSES.values():
        entity.add_supported_context(sop_class, uid.ExplicitVRLittleEndian)
    handlers: list[evt.EventHandlerType] = [(evt.EVT_CONN_OPEN, tune_connection), (evt.EVT_C_STORE, store)]
    server = entity.start_server((_HOST, 0), block=False, evt_handlers=handlers)
    assert server is not None
    try:
        yield Destination(name="demo", ae_title=_PACS, host=_HOST, port=server.server_address[1])
    finally:
        entity.shutdown()
