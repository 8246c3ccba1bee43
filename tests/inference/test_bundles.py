import shutil

import pytest

from preread_inference.bundle import SHIPPED, Bundle
from preread_inference.errors import OperatorError
from preread_inference.reader import Reader, choose_bundles
from preread_inference.runtime import Runtime


def test_shipped_bundles_are_compact_trained_and_measured(reader):
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*.*")) < 50_000_000
    for bundle in reader.bundles.values():
        assert bundle.manifest.training_sources
        assert bundle.manifest.figures["test"]
        for member in bundle.manifest.members:
            assert (member.validation_auc or member.validation_accuracy) > 0.8
            assert b"site-packages" not in bundle.model(member)


def test_a_changed_member_is_refused(tmp_path):
    folder = shutil.copytree(SHIPPED / "view", tmp_path / "view")
    with next(folder.glob("*.onnx")).open("ab") as file:
        file.write(b"\0")
    with pytest.raises(OperatorError, match="does not match the hash"):
        Reader({"view": Bundle.open(folder)}, Runtime()).warm_up()


def test_a_later_format_is_refused(tmp_path):
    manifest = (SHIPPED / "view" / "manifest.json").read_text()
    (tmp_path / "manifest.json").write_text(manifest.replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(OperatorError, match="format_version"):
        Bundle.open(tmp_path)


def test_a_bundle_for_another_analysis_is_refused():
    with pytest.raises(OperatorError, match="not a bundle for tuberculosis"):
        choose_bundles(["tuberculosis"], {"tuberculosis": SHIPPED / "pleural_effusion"})
