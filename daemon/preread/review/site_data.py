"""The site's data set: pixels, labels and a keyed pseudonym, in a folder that `preread train` reads."""

import csv
import hmac
import io
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from preread.review.case import Answers, ReviewCase
from preread.spool import Spool, write_whole
from preread_inference.analyses.ct_region import BODY_REGION, CONTRAST
from preread_inference.errors import OperatorError
from preread_inference.imaging.header import text

if TYPE_CHECKING:
    from preread.review.images import CaseImages

# Changing either would move patients across the line, and spoil every comparison.
TEST_SHARE, VALIDATION_SHARE = 0.25, 0.20
ORIGIN = "this site"
_COLUMNS = (
    *("file", "patient_id", "split", "label", "right", "left", "grade_right", "grade_left", "contrast"),
    *(
        "series_id",
        "slice_from_top",
        "pixel_spacing_mm",
        "weight",
        "label_source",
        "original_dataset",
        "licence",
    ),
)

Cells = dict[str, object]


@dataclass(frozen=True)
class SiteData:
    data_dir: Path

    @property
    def key_file(self) -> Path:
        """Beside the data set and not in it, so that a copy of the set names nobody."""
        return self.data_dir / "site-data.key"

    def folder(self, analysis: str) -> Path:
        return self.data_dir / "site-data" / analysis

    def existing(self, analysis: str) -> Path:
        if not (self.folder(analysis) / "manifest.csv").exists():
            raise OperatorError(
                f"the site has no cases for {analysis}: set learning.keep_cases and review some"
            )
        return self.folder(analysis)

    def pseudonym(self, patient_id: str) -> str:
        if not self.key_file.exists():
            if any(self.folder("").glob("*/manifest.csv")):
                raise OperatorError(
                    f"{self.key_file} is missing: restore it, or test patients would be trained on"
                )
            write_whole(self.key_file, secrets.token_hex(32).encode())
        key = self.key_file.read_bytes().strip()
        return hmac.new(key, patient_id.strip().upper().encode(), "sha256").hexdigest()[:24]

    def is_test_patient(self, patient_id: str) -> bool:
        return self.key_file.exists() and split_of(self.pseudonym(patient_id)) == "test"

    def keep(self, images: "CaseImages", answers: Answers, folder: Path | None = None) -> bool:
        """It takes the place of an earlier review of the same pixels. Returns whether it could be kept."""
        case = images.case
        # Burned-in text may name the patient, and on a flipped film a side's label would lie on the other.
        if case.may_be_flipped or text(images.header, "BurnedInAnnotation").upper() == "YES":
            return False
        folder, spool = folder or self.folder(case.analysis), Spool(self.data_dir)
        patient, series = self.pseudonym(case.patient_id or case.study_uid), self.pseudonym(case.pixel_digest)
        spool.make_folder(folder / "images")
        rows = []
        for index, cells in _labelled(case, answers):
            if found := images.for_training(index):
                file, content = f"images/{series}-{index}.png", io.BytesIO()
                found[0].save(content, "PNG", compress_level=3)
                write_whole(folder / file, content.getvalue())
                about: Cells = {
                    "file": file,
                    "patient_id": patient,
                    "split": split_of(patient),
                    "series_id": series,
                }
                about |= {
                    "pixel_spacing_mm": found[1],
                    "weight": round(case.weight, 3),
                    "label_source": "reader",
                }
                rows.append(about | cells | {"original_dataset": ORIGIN, "licence": "the site's own"})
        _replace_rows(folder / "manifest.csv", series, rows)
        return bool(rows)


def split_of(pseudonym: str) -> str:
    place = int(pseudonym[:8], 16) / 16**8
    return (
        "test" if place < TEST_SHARE else "validation" if place < TEST_SHARE + VALIDATION_SHARE else "train"
    )


def _labelled(case: ReviewCase, answers: Answers) -> Iterator[tuple[int, Cells]]:
    """Each picture, by the index of its finding, with its label."""
    findings = {index: case.summary["findings"][index] for index in sorted(answers)}
    if case.is_film:
        prefix = "grade_" * (case.analysis == "pleural_effusion")
        yield (
            0,
            {
                f"{prefix}{each['side']}" if each["side"] else "label": answers[i]
                for i, each in findings.items()
            },
        )
        return
    contrast = next((answers[index] for index, each in findings.items() if each["finding"] == CONTRAST), None)
    for index, each in findings.items():
        if each["finding"] == BODY_REGION:
            yield index, {"label": answers[index], "contrast": contrast, "slice_from_top": index}
        elif each["finding"] != CONTRAST:
            yield index, {"label": answers[index]}


def _replace_rows(manifest: Path, series: str, rows: list[Cells]) -> None:
    earlier = manifest.read_text(encoding="utf-8-sig") if manifest.exists() else ",".join(_COLUMNS)
    reader, content = csv.DictReader(io.StringIO(earlier)), io.StringIO()
    if not set(_COLUMNS) <= set(reader.fieldnames or ()):
        raise OperatorError(f"{manifest} has lost columns or its commas: restore it, and edit only a copy")
    writer = csv.DictWriter(content, reader.fieldnames or ())
    writer.writeheader()
    writer.writerows([*(row for row in reader if row["series_id"] != series), *rows])
    write_whole(manifest, content.getvalue().encode())
