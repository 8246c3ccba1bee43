"""What the console has its helper process do. The gateway itself needs none of what these import."""

from pathlib import Path
from typing import TYPE_CHECKING

from preread.dispatch.attempt import Attempt
from preread.dispatch.messages import Reported
from preread.results.result import Verifier
from preread.review.case import Answers, ReviewCase
from preread.review.site_data import SiteData
from preread.spool import Spool

if TYPE_CHECKING:
    from preread.review.images import CaseImages


def shown(data_dir: Path, case: ReviewCase, index: int) -> bytes:
    return _images(data_dir, case).shown(index)


def amended(
    data_dir: Path, case: ReviewCase, answers: Answers, verifier: Verifier, attempt: Attempt
) -> Reported:
    from preread.review.amendment import amend

    return amend(_images(data_dir, case), answers, verifier, attempt)


def kept(data_dir: Path, case: ReviewCase, answers: Answers, folder: Path | None = None) -> bool:
    return SiteData(data_dir).keep(_images(data_dir, case), answers, folder)


def _images(data_dir: Path, case: ReviewCase) -> "CaseImages":
    from preread.review.images import CaseImages

    return CaseImages(Spool.under(data_dir), case)
