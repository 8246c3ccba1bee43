import numpy as np
import pytest
from PIL import Image
from rich.progress import Progress

from harness.images import chest_pixels, film, saved, with_fluid


@pytest.fixture(scope="session")
def progress():
    return Progress(disable=True)


@pytest.fixture(scope="session")
def films(tmp_path_factory):
    """24 films as DICOM, PNG and JPEG. Two in three have painted fluid; the last six are `test`."""
    folder, rng = tmp_path_factory.mktemp("films"), np.random.default_rng(0)
    lines = ["file,patient_id,split,grade_right,grade_left,tb,box_xywh,box_side"]
    for index in range(24):
        side = (None, "right", "left")[index % 3]
        pixels = with_fluid(chest_pixels(), side) if side else chest_pixels()
        pixels = 4095 * (pixels[::2, ::2] / 4095) ** rng.uniform(0.8, 1.2)
        path = folder / f"{index}.{('dcm', 'png', 'jpg')[index // 3 % 3]}"
        if path.suffix == ".dcm":
            saved(film(pixels), path)
        else:
            Image.fromarray((pixels / 16.1).astype(np.uint8)).save(path)
        grades = {
            None: "none,none,0,,",
            "right": "moderate,none,1,0 90 110 120,right",
            "left": "none,large,1,120 90 110 120,left",
        }
        lines.append(f"{path.name},p{index},{'train' if index < 18 else 'test'},{grades[side]}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder
