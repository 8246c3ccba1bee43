"""Independent judges of the objects that we write."""

import subprocess
from pathlib import Path

from pydicom import dcmread

from harness.needs import need, tool

PIXELMED = Path("/usr/share/java/pixelmed.jar")


def _lines(*command, check=True):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, errors="replace", timeout=200)
    lines = (done.stdout + done.stderr).splitlines()
    assert done.returncode == 0 or not check, lines
    return lines


def assert_valid(path):
    assert [line for line in _lines(tool("dciodvfy"), "-new", path) if line.startswith("Error")] == []
    if dcmread(path).Modality == "SR":
        assert [
            line for line in _lines(tool("dsrdump"), "+Pc", "+Pt", path) if line[:2] in ("E:", "F:")
        ] == []


def assert_follows_template(path):
    need(PIXELMED.exists(), "libpixelmed-java is not installed")
    limits = [f"-Djdk.xml.xpath{name}Limit=0" for name in ("ExprOp", "ExprGrp", "TotalOp")]
    # One short run is over before the optimising compiler would pay.
    quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    lines = _lines(
        tool("java"), *quick, *limits, "-cp", PIXELMED, "com.pixelmed.validate.DicomSRValidator", path
    )
    # It exits with 0 whatever it finds.
    assert "Root Template Validation Complete" in lines
    assert [line for line in lines if line.startswith("Error")] == []


def assert_same_entities(source, path):
    assert [line for line in _lines(tool("dcentvfy"), source, path, check=False) if "Error" in line] == []


def items(dataset, meaning=None):
    """The content items of an SR, at any depth."""
    for item in dataset.get("ContentSequence", []):
        if meaning in (None, item.ConceptNameCodeSequence[0].CodeMeaning):
            yield item
        yield from items(item, meaning)


def words(dataset):
    return " ".join(item.TextValue for item in items(dataset) if "TextValue" in item)
