import logging

import numpy as np
import pytest

from preread_inference import runtime
from preread_inference.errors import OperatorError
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
    assert sessions[0].run(np.zeros((1, 1, 160, 160), np.float32))[0].shape == (1, 1, 5)
    assert capfd.readouterr().out == ""


def test_cuda_refuses_a_cpu_session(model):
    with pytest.raises(OperatorError, match="gave a CPU session"):
        Runtime(Device.CUDA).session(model)
