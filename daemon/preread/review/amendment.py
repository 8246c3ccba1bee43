"""A reader's correction as result objects. No model runs again."""

from dataclasses import replace
from datetime import datetime

from preread.dispatch.attempt import Attempt
from preread.dispatch.messages import Reported
from preread.results.identity import Identity
from preread.results.kinds import ObjectKind
from preread.results.objects import build_objects
from preread.results.result import Result, Verifier
from preread.results.summary import summarise
from preread.review.case import Answers
from preread.review.images import CaseImages
from preread_inference import analyses
from preread_inference.bundle import BundleId
from preread_inference.findings import Extent, Finding, Reading, Side, Status
from preread_inference.imaging.geometry import Box


def amend(images: CaseImages, answers: Answers, verifier: Verifier, attempt: Attempt) -> Reported:
    case, analysis = images.case, analyses.installed()[images.case.analysis]
    assert case.standing_identity is not None
    film = images.film if case.is_film else None
    findings = []
    for index, value in sorted(answers.items()):
        finding = _as_reported(images, index)
        findings.append(finding if value == finding.value else analysis.corrected(finding, value, film))
    notes = [] if film else ["The reader was shown one slice for each finding, and no others."]
    if case.may_be_flipped:
        notes.append(
            "The film may be flipped. The words give the reader's sides, and markers and boxes the header's."
        )
    reading = Reading(
        case.analysis,
        Status.ANALYSED,
        None,
        tuple(findings),
        tuple(notes),
        BundleId(**case.summary["bundle"]),
    )
    revision = case.last_revision + 1
    identity = Identity.of(images.header, f"{case.pixel_digest}/{attempt.name}", case.analysis, revision)
    result = Result(reading, film, identity, Identity(case.standing_identity), verifier)
    objects = {}
    for kind, content in build_objects(result, images.header, datetime.now()).items():
        attempt.write(file := f"{case.analysis}-{kind}.dcm", content)
        objects[kind] = f"{attempt.name}/{file}"
    shown = replace(reading, findings=tuple(replace(each, probability=None) for each in findings))
    return Reported(
        analysis=case.analysis,
        status=Status.ANALYSED,
        revision=revision,
        identity=identity.digest,
        verdict_digest="",
        summary=summarise(shown) | {"verified": True},
        objects=objects,
        picture=objects[ObjectKind.HEATMAP],
    )


def _as_reported(images: CaseImages, index: int) -> Finding:
    said = images.case.summary["findings"][index]
    extent = None
    if "z_mm" in said:
        (first, last), numbers = said["slice_range"], said["image_numbers"]
        extent = Extent(first, last, numbers and tuple(numbers), tuple(said["z_mm"]))
    return Finding(
        finding=said["finding"],
        side=said["side"] and Side(said["side"]),
        value=said["value"],
        present=said["present"],
        probability=said["probability"],
        statement=said["sentence"].partition(" Needs review:")[0].removesuffix("."),
        box=Box(*images.case.places[index].box),
        on=None if images.case.is_film else images.slice(index),
        extent=extent,
    )
