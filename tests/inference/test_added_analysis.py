import json
import os
import shutil

from harness.images import film, saved
from harness.site import preread
from preread_inference.bundle import SHIPPED, Bundle

PLUG_IN = """
from pathlib import Path
from preread_inference.analyses.tuberculosis import Tuberculosis

class Nodule(Tuberculosis):
    name = "nodule"
    shipped_bundle = Path(__file__).parent / "bundle"
"""


def test_a_package_adds_an_analysis_through_an_entry_point(tmp_path):
    (tmp_path / "nodule.py").write_text(PLUG_IN)
    (tmp_path / "nodule-1.dist-info").mkdir()
    (tmp_path / "nodule-1.dist-info/METADATA").write_text("Name: nodule\nVersion: 1\n")
    (tmp_path / "nodule-1.dist-info/entry_points.txt").write_text(
        "[preread.analyses]\nnodule = nodule:Nodule\n"
    )
    folder = shutil.copytree(SHIPPED / "tuberculosis", tmp_path / "bundle")
    Bundle.open(folder).manifest.model_copy(update={"analysis": "nodule"}).write(folder)

    source = saved(film(), tmp_path / "film.dcm")
    done = preread("analyze", source, "--json", env=os.environ | {"PYTHONPATH": str(tmp_path)})

    line = json.loads(done.stdout.splitlines()[-1])
    assert (line["analysis"], line["status"], line["findings"][0]["finding"]) == (
        "nodule",
        "analysed",
        "nodule",
    )
