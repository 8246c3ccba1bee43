"""The GPU's graph, run by the CPU provider. No test here has a card."""

import shutil

import numpy as np
import pytest

from preread.operations.gpu_check import gpu_checks
from preread_inference.bundle import Bundle
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.fusion import Fused
from preread_inference.runtime import Device, Runtime


@pytest.fixture
def view(reader):
    return Ensemble(reader.bundles["view"], Runtime(Device.CPU, 1))


def test_one_fp16_graph_agrees_with_the_members_on_real_pictures(reader):
    bundles = {name: reader.bundles[name] for name in ("pleural_effusion", "lung_patterns")}
    checks = list(gpu_checks(bundles, Device.CPU))
    assert [check.outcome for check in checks] == ["ok", "ok"], checks


def test_a_graph_that_replays_its_first_input_is_not_used(view, monkeypatch, caplog):
    run, first = Fused.run, []
    monkeypatch.setattr(Fused, "run", lambda self, inputs: first.append(inputs) or run(self, first[0]))
    view.fuse(1)
    assert view.fused == {}
    assert "its answers differ" in caplog.text


def test_a_picture_that_overflows_fp16_is_read_in_fp32(view, monkeypatch):
    square = np.random.default_rng(0).random((160, 160), np.float32)
    expected = view.score(square).classes
    view.fuse(1)
    assert view.fused
    monkeypatch.setattr(Fused, "run", lambda *_: [(np.full((1, 1, 6), np.inf), None)])
    assert np.array_equal(view.score(square).classes, expected)


def test_every_shipped_member_has_a_known_answer_and_a_wrong_one_stops_the_start(reader, tmp_path):
    assert all(member.known_logits for each in reader.bundles.values() for member in each.manifest.members)
    bundle = Bundle.open(shutil.copytree(reader.bundles["view"].folder, tmp_path / "view"))
    (member,) = bundle.manifest.members
    wrong = member.model_copy(update={"known_logits": tuple(each + 0.3 for each in member.known_logits)})
    bundle.manifest.model_copy(update={"members": (wrong,)}).write(bundle.folder)
    with pytest.raises(OperatorError, match="wrong answer to its probe"):
        Ensemble(Bundle.open(bundle.folder), Runtime(Device.CPU, 1)).prove(1)
