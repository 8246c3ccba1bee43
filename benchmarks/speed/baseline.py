"""The pipeline that one would write from the papers and the libraries' examples.

Stock pynetdicom and pydicom, the papers' networks warm in eager torch with Grad-CAM, and highdicom. It starts
on a study the moment its association is released, reads the images from memory, and syncs nothing.
Weights are random, which takes the same time. Run as: python -m benchmarks.speed.baseline PORT PACS_PORT
"""

import queue
import socket
import sys
from collections import defaultdict
from typing import Any

import highdicom as hd
import numpy as np
import torch
import torchvision
from PIL import Image
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid
from pynetdicom import AE, evt
from pynetdicom._globals import ALL_TRANSFER_SYNTAXES
from pynetdicom.events import Event
from pynetdicom.presentation import AllStoragePresentationContexts
from torch import Tensor, nn

_BATCH_SIZE = 32
_HEADER = (
    "PatientName",
    "AccessionNumber",
    "StudyID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
)


class Network:
    def __init__(self, model: nn.Module, layer: str, size_px: int) -> None:
        self._model, self.size_px = model.eval().requires_grad_(False), size_px
        self._features = torch.empty(0)
        model.get_submodule(layer).register_forward_hook(self._keep)

    def classify(self, pictures: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.cat([self._model(batch).softmax(1) for batch in torch.split(pictures, _BATCH_SIZE)])

    def grad_cam(self, picture: Tensor) -> tuple[float, Tensor]:
        """The backward pass ends at the last convolution."""
        logits = self._model(picture[None])[0]
        (gradient,) = torch.autograd.grad(logits.max(), self._features)
        heat = (gradient.mean((2, 3), keepdim=True) * self._features.detach()).sum(1)[0].relu()
        return float(logits.detach().softmax(0).max()), heat / (heat.max() + 1e-9)

    def prepared(self, grey: Image.Image) -> Tensor:
        small = torch.from_numpy(
            np.array(grey.resize((self.size_px, self.size_px), Image.Resampling.BILINEAR))
        )
        return (small / 127.5 - 1).expand(3, -1, -1)

    def _keep(self, _module: nn.Module, _inputs: object, output: Tensor) -> Tensor:
        self._features = output.requires_grad_(torch.is_grad_enabled())
        return self._features.clone()


def _googlenet(classes: int) -> Network:
    model = torchvision.models.googlenet(num_classes=classes, aux_logits=False, init_weights=True)
    return Network(model, "inception5b", 224)


EFFUSION = [Network(torchvision.models.densenet121(num_classes=4), "features", 224)]
TUBERCULOSIS = [Network(torchvision.models.alexnet(num_classes=2), "features", 227), _googlenet(2)]
REGION = _googlenet(10)


def shown(dataset: Dataset) -> Image.Image:
    values = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset).astype(np.float32)
    values = (values - values.min()) / (np.ptp(values) + 1e-9)
    inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    return Image.fromarray((255 * (1 - values if inverted else values)).astype(np.uint8))


def analyse(datasets: list[Dataset]) -> list[Dataset]:
    if datasets[0].Modality != "CT":
        grey = shown(datasets[0])
        return [each for networks in (EFFUSION, TUBERCULOSIS) for each in report(datasets[0], grey, networks)]
    classes = REGION.classify(torch.stack([REGION.prepared(shown(each)) for each in datasets]))
    key = datasets[int(classes.amax(1).argmax())]
    return report(key, shown(key), [REGION])


def report(source: Dataset, grey: Image.Image, networks: list[Network]) -> list[Dataset]:
    """A heatmap and a TID 1500 report. preread sends a text report as well."""
    chances, heats = zip(*(network.grad_cam(network.prepared(grey)) for network in networks), strict=True)
    heat = np.mean([np.array(Image.fromarray(each.numpy()).resize((64, 64))) for each in heats], axis=0)
    picture = grey.convert("RGB")
    picture.thumbnail((2048, 2048))
    picture.paste(
        (255, 120, 0), mask=Image.fromarray((100 * heat.clip(0, 1)).astype(np.uint8)).resize(picture.size)
    )
    for keyword in _HEADER:
        source.setdefault(keyword, None)
    capture = hd.sc.SCImage.from_ref_dataset(
        source, np.array(picture), "RGB", 8, "PATIENT", patient_orientation=("L", "F"), **_identity()
    )
    device = hd.sr.DeviceObserverIdentifyingAttributes(generate_uid())
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(generate_uid(), "finding"),
        measurements=[
            hd.sr.Measurement(codes.DCM.Probability, round(np.mean(chances) * 100), codes.UCUM.Percent)
        ],
    )
    content = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)),
        codes.SCT.ImagingProcedure,
        [group],
    )
    return [capture, hd.sr.Comprehensive3DSR([source], content, **_identity())]


def _identity() -> dict[str, Any]:
    uids = {"series_instance_uid": generate_uid(), "sop_instance_uid": generate_uid()}
    return uids | {"series_number": 900, "instance_number": 1, "manufacturer": "baseline"}


def _no_delay(event: Event) -> None:
    """Not in the examples, but without it each object costs the baseline 40 ms."""
    assert event.assoc.dul.socket is not None
    assert event.assoc.dul.socket.socket is not None
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def serve(port: int, pacs_port: int) -> None:
    studies: queue.SimpleQueue[list[Dataset]] = queue.SimpleQueue()
    received: dict[object, dict[str, list[Dataset]]] = defaultdict(lambda: defaultdict(list))

    def store(event: Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        received[event.assoc][dataset.SeriesInstanceUID].append(dataset)
        return 0

    def released(event: Event) -> None:
        for series in received.pop(event.assoc, {}).values():
            studies.put(series)

    entity = AE("PREREAD")
    entity.maximum_pdu_size = 0
    for context in AllStoragePresentationContexts:
        entity.add_supported_context(str(context.abstract_syntax), ALL_TRANSFER_SYNTAXES)
    handlers: list[Any] = [
        (evt.EVT_CONN_OPEN, _no_delay),
        (evt.EVT_C_STORE, store),
        (evt.EVT_RELEASED, released),
    ]
    entity.start_server(("127.0.0.1", port), block=False, evt_handlers=handlers)
    while True:
        results, sender = analyse(studies.get()), AE("BASELINE")
        for sop_class in {each.SOPClassUID for each in results}:
            sender.add_requested_context(sop_class)
        link = sender.associate("127.0.0.1", pacs_port, evt_handlers=handlers[:1])
        for result in results:
            link.send_c_store(result)
        link.release()


if __name__ == "__main__":
    serve(*map(int, sys.argv[1:]))
