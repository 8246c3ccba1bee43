import logging

import numpy as np
import pytest

from harness.scans import lines, regions, thin
from preread_inference import runtime
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.reader import Reader
from preread_inference.runtime import Device, Runtime

pytestmark = pytest.mark.skipif(runtime.gpu_present(), reason="these need a machine where CUDA cannot work")


@pytest.fixture
def model(reader, caplog):
    caplog.set_level(logging.INFO, "preread_inference")
    bundle = reader.bundles["view"]
    return bundle.model(bundle.manifest.members[0])


def test_auto_says_what_it_chose(model, caplog):
    Runtime(Device.AUTO).session(model)
    assert caplog.messages == ["models run on cpu"]


def test_auto_warns_once_of_a_gpu_that_it_cannot_use_and_goes_on(model, caplog, capfd, monkeypatch):
    monkeypatch.setattr(runtime, "gpu_present", lambda: True)
    auto = Runtime(Device.AUTO)
    sessions = [auto.session(model), auto.session(model)]

    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]
    assert "a GPU is present but unusable" in caplog.messages[0]
    assert sessions[0].run(np.zeros((1, 1, 160, 160), np.float32))[0].shape == (1, 1, 6)
    assert capfd.readouterr().out == ""


def test_cuda_refuses_a_cpu_session(model):
    with pytest.raises(OperatorError, match="gave a CPU session"):
        Runtime(Device.CUDA).session(model)


def test_on_a_gpu_series_of_any_length_bring_no_shape_that_the_warm_up_did_not(reader, tmp_path, monkeypatch):
    """A CPU session stands in for the card, and says that it is one."""
    shapes, create = set(), Runtime._create

    class Card:
        def __init__(self, runtime, model):
            self._session = create(Runtime(Device.CPU, 1), model)
            self.disable_fallback, self.get_providers = lambda: None, lambda: ["CUDAExecutionProvider"]

        def run(self, names, inputs):
            shapes.add((id(self), inputs["image"].shape))
            return self._session.run(names, inputs)

    monkeypatch.setattr(Ensemble, "fuse", lambda *_: None)
    monkeypatch.setattr(Runtime, "_create", lambda runtime, model: Card(runtime, model))
    on_card = Reader(reader.bundles, Runtime(Device.CUDA))
    on_card.warm_up()
    warmed = set(shapes)
    series = [list(thin(tmp_path / str(count), count)) for count in (37, 211, 640)]

    read = [lines(paths, on_card) for paths in series]

    assert shapes == warmed
    assert regions(read[0]["ct_region"]) == regions(lines(series[0], reader)["ct_region"])
