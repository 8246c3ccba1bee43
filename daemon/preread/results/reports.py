"""The content of the two structured reports."""

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from preread import __version__
from preread.results.identity import derived_uid
from preread.results.result import DISCLAIMER, REVISION_NOTE, Result
from preread_inference import analyses
from preread_inference.findings import Finding, Side

# Spelled out, because pydicom's code dictionary takes a fifth of a second to import.
_ABSENT = Code("373572006", "SCT", "Clinical finding absent")
_COMMENT = Code("121106", "DCM", "Comment")
_DEVICE = sr.CodedConcept("121007", "DCM", "Device")
_ENGLISH = sr.CodedConcept("en", "RFC5646", "English")
_FINDING = Code("121071", "DCM", "Finding")
_FINDINGS = Code("121070", "DCM", "Findings")
_IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
_IMAGING_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
_PERCENT = Code("%", "UCUM", "%")
_PROBABILITY = Code("122157", "DCM", "Probability")
_SEVERITY = Code("246112005", "SCT", "Severity")
_SIDES = {Side.RIGHT: Code("24028007", "SCT", "Right"), Side.LEFT: Code("7771000", "SCT", "Left")}
_NEEDS_REVIEW = Code("NEEDS-REVIEW", "99PREREAD", "Needs review")
_SEVERITY_SCORE = Code("SEVERITY-SCORE", "99PREREAD", "Severity score")
_YES_NO = {True: Code("373066001", "SCT", "Yes"), False: Code("373067005", "SCT", "No")}

_CONTAINS = sr.RelationshipTypeValues.CONTAINS


def measurement_report(result: Result, image: Dataset) -> sr.MeasurementReport:
    """TID 1500. Every group has coordinates: without them OHIF shows a black viewport."""
    report = sr.MeasurementReport(
        observation_context=_observer(),
        procedure_reported=_IMAGING_PROCEDURE,
        imaging_measurements=[_group(result, finding, image) for finding in result.reading.findings],
        language_of_content_item_and_descendants=sr.LanguageOfContentItemAndDescendants(_ENGLISH),
    )
    remarks = _container(Code("C0034375", "UMLS", "Qualitative Evaluations"), _COMMENT, _remarks(result))
    report[0].ContentSequence.append(remarks)
    return report


def text_report(result: Result) -> sr.ContainerContentItem:
    """TID 2000."""
    sentences = [
        f"{each.sentence} {result.probability_caption}: {each.probability_text}."
        for each in result.reading.findings
    ]
    findings = _container(_FINDINGS, _FINDING, sentences or [result.not_analysed_text])
    findings.ContentSequence.extend(
        sr.TextContentItem(_COMMENT, line, _CONTAINS) for line in _remarks(result)
    )
    root = sr.ContainerContentItem(_IMAGING_REPORT, is_content_continuous=False, template_id="2000")
    language = sr.LanguageOfContentItemAndDescendants(_ENGLISH)
    root.ContentSequence = sr.ContentSequence([*language, *_observer(), findings])
    return root


def _group(result: Result, finding: Finding, image: Dataset) -> sr.MeasurementsAndQualitativeEvaluations:
    assert result.film is not None
    assert result.reading.bundle is not None
    analysis, bundle = analyses.installed()[finding.finding], result.reading.bundle
    box = result.film.orientation.to_stored(finding.box, result.film.pixels.shape)
    corners = [(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)]
    outline = sr.CoordinatesForMeasurement(
        sr.GraphicTypeValues.POLYLINE,
        np.array([*corners, corners[0]], float).round(1),
        sr.SourceImageForRegion(image.SOPClassUID, image.SOPInstanceUID),
    )
    percent = min(max(round(100 * finding.probability), 1), 99)
    measurements = [sr.Measurement(_PROBABILITY, percent, _PERCENT, referenced_coordinates=[outline])]
    if finding.severity is not None:
        span = f"0:{len(analysis.labels) - 1}"
        scale = Code(f"{{{span}}}", "UCUM", f"range: {span}")  # PS3.16 7.2.2
        # OHIF prints nothing for a zero.
        measurements.append(sr.Measurement(_SEVERITY_SCORE, max(round(finding.severity, 2), 0.01), scale))
    evaluations = [sr.QualitativeEvaluation(_NEEDS_REVIEW, _YES_NO[finding.needs_review])]
    if not finding.present:
        evaluations.append(sr.QualitativeEvaluation(_ABSENT, Code(*analysis.concept)))
    elif analysis.grade_concepts:
        grade = analysis.grade_concepts[analysis.labels.index(finding.value)]
        evaluations.append(sr.QualitativeEvaluation(_SEVERITY, Code(*grade)))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(f"{result.identity.digest}/{finding.side}"), finding.statement
        ),
        finding_type=Code(*analysis.concept) if finding.present else None,
        finding_sites=[sr.FindingSite(Code(*analysis.site), _SIDES[finding.side] if finding.side else None)],
        algorithm_id=sr.AlgorithmIdentification(bundle.name, bundle.version, [f"sha256={bundle.sha256}"]),
        measurements=measurements,
        qualitative_evaluations=evaluations,
    )
    group[0].ContentSequence.append(sr.TextContentItem(_COMMENT, finding.sentence, _CONTAINS))
    return group


def _remarks(result: Result) -> list[str]:
    revision = [REVISION_NOTE] if result.replaces else []
    return [*revision, *result.notes, DISCLAIMER, result.provenance]


def _container(heading: Code, name: Code, lines: list[str]) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(heading, is_content_continuous=False, relationship_type=_CONTAINS)
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(name, line, _CONTAINS) for line in lines]
    )
    return container


def _observer() -> sr.ObservationContext:
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(f"preread/{__version__}"), name="preread")
    return sr.ObservationContext(observer_device_context=sr.ObserverContext(_DEVICE, device))
