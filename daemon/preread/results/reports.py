"""The content of the two structured reports."""

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.coding import Code

from preread import __version__
from preread.results.identity import derived_uid
from preread.results.result import Result
from preread_inference.findings import Concept, Finding, Side
from preread_inference.imaging.geometry import Box
from preread_inference.imaging.radiograph import Radiograph

# Spelled out, because pydicom's code dictionary takes a fifth of a second to import.
_ABSENT = Code("373572006", "SCT", "Clinical finding absent")
_COMMENT = Code("121106", "DCM", "Comment")
_CT = Code("25045-6", "LN", "CT unspecified body region")
_DEVICE = sr.CodedConcept("121007", "DCM", "Device")
_ENGLISH = sr.CodedConcept("en", "RFC5646", "English")
_FINDING = Code("121071", "DCM", "Finding")
_FINDINGS = Code("121070", "DCM", "Findings")
_IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
_IMAGING_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
_MILLIMETRES = Code("mm", "UCUM", "mm")
_PERCENT = Code("%", "UCUM", "%")
_PERSON = sr.CodedConcept("121006", "DCM", "Person")
_PROBABILITY = Code("122157", "DCM", "Probability")
_SEVERITY = Code("246112005", "SCT", "Severity")
_SIDES = {Side.RIGHT: Code("24028007", "SCT", "Right"), Side.LEFT: Code("7771000", "SCT", "Left")}
_BOUNDARIES = (Code("TOP-Z", "99PREREAD", "Upper boundary"), Code("BOTTOM-Z", "99PREREAD", "Lower boundary"))
_BEFORE_REVIEW = Code("MODEL-PROB", "99PREREAD", "Model's probability before review")
_NEEDS_REVIEW = Code("NEEDS-REVIEW", "99PREREAD", "Needs review")
_SEVERITY_SCORE = Code("SEVERITY-SCORE", "99PREREAD", "Severity score")
_YES_NO = {True: Code("373066001", "SCT", "Yes"), False: Code("373067005", "SCT", "No")}

_CONTAINS = sr.RelationshipTypeValues.CONTAINS


def measurement_report(result: Result, image: Dataset) -> sr.MeasurementReport:
    """TID 1500. Every group has coordinates: without them OHIF shows a black viewport."""
    determined = [finding for finding in result.reading.findings if finding.probability is not None]
    others = [finding.sentence for finding in result.reading.findings if finding.probability is None]
    report = sr.MeasurementReport(
        observation_context=_observer(result),
        procedure_reported=_IMAGING_PROCEDURE if isinstance(result.subject, Radiograph) else _CT,
        imaging_measurements=[_group(result, finding, image) for finding in determined],
        language_of_content_item_and_descendants=sr.LanguageOfContentItemAndDescendants(_ENGLISH),
    )
    remarks = _container(
        Code("C0034375", "UMLS", "Qualitative Evaluations"),
        _COMMENT,
        [*others, *result.headlines, *_remarks(result)],
    )
    report[0].ContentSequence.append(remarks)
    return report


def text_report(result: Result) -> sr.ContainerContentItem:
    """TID 2000."""
    sentences = [
        each.sentence
        if each.probability is None or result.verifier
        else f"{each.sentence} {result.probability_caption}: {each.probability_text}."
        for each in result.reading.findings
    ]
    findings = _container(_FINDINGS, _FINDING, [*sentences, *result.headlines] or [result.not_analysed_text])
    findings.ContentSequence.extend(
        sr.TextContentItem(_COMMENT, line, _CONTAINS) for line in _remarks(result)
    )
    root = sr.ContainerContentItem(_IMAGING_REPORT, is_content_continuous=False, template_id="2000")
    language = sr.LanguageOfContentItemAndDescendants(_ENGLISH)
    root.ContentSequence = sr.ContentSequence([*language, *_observer(result), findings])
    return root


def _group(result: Result, finding: Finding, image: Dataset) -> sr.MeasurementsAndQualitativeEvaluations:
    assert result.reading.bundle is not None
    coding, bundle = result.analysis.coding(finding), result.reading.bundle
    evaluations = [sr.QualitativeEvaluation(_NEEDS_REVIEW, _YES_NO[finding.needs_review])]
    if not finding.present:
        evaluations.append(sr.QualitativeEvaluation(_ABSENT, Code(*coding.concept)))
    elif coding.grade:
        evaluations.append(sr.QualitativeEvaluation(_SEVERITY, Code(*coding.grade)))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(f"{result.identity.digest}/{finding.statement}"), finding.statement
        ),
        finding_type=Code(*coding.concept) if finding.present else None,
        finding_sites=[_site(coding.site, finding.side)],
        algorithm_id=sr.AlgorithmIdentification(bundle.name, bundle.version, [f"sha256={bundle.sha256}"]),
        measurements=_measurements(result, finding, _outline(result, finding, image)),
        qualitative_evaluations=evaluations,
    )
    group[0].ContentSequence.append(sr.TextContentItem(_COMMENT, finding.sentence, _CONTAINS))
    return group


def _outline(result: Result, finding: Finding, image: Dataset) -> sr.CoordinatesForMeasurement:
    if on := finding.on:
        box = on.orientation.to_stored(finding.box, on.shape)
        source = sr.SourceImageForRegion(
            on.sop_class_uid, on.sop_instance_uid, [on.frame] if on.frame else None
        )
    else:
        assert isinstance(result.subject, Radiograph)
        film = result.subject
        box = film.orientation.to_stored(finding.box, film.pixels.shape).scaled(film.step, film.step)
        box = box.within(Box(0, 0, image.Columns, image.Rows))
        source = sr.SourceImageForRegion(image.SOPClassUID, image.SOPInstanceUID)
    corners = [(box.left, box.top), (box.right, box.top), (box.right, box.bottom), (box.left, box.bottom)]
    points = np.array([*corners, corners[0]], float).round(1)
    return sr.CoordinatesForMeasurement(sr.GraphicTypeValues.POLYLINE, points, source)


def _measurements(
    result: Result, finding: Finding, outline: sr.CoordinatesForMeasurement
) -> list[sr.Measurement]:
    percent = min(max(round(100 * (finding.probability or 0)), 1), 99)
    name = _BEFORE_REVIEW if result.verifier else _PROBABILITY
    measurements = [sr.Measurement(name, percent, _PERCENT, referenced_coordinates=[outline])]
    if finding.severity is not None:
        span = f"0:{len(result.analysis.labels) - 1}"
        scale = Code(f"{{{span}}}", "UCUM", f"range: {span}")  # PS3.16 7.2.2
        # OHIF prints nothing for a zero.
        measurements.append(sr.Measurement(_SEVERITY_SCORE, max(round(finding.severity, 2), 0.01), scale))
    if finding.extent:
        measurements += (
            sr.Measurement(boundary, round(z_mm, 1), _MILLIMETRES)
            for boundary, z_mm in zip(_BOUNDARIES, finding.extent.z_mm, strict=True)
        )
    site = result.analysis.coding(finding).site
    measurements += (
        sr.Measurement(
            Code(*each.concept), round(100 * each.share, 1), _PERCENT, finding_sites=[_site(site, each.side)]
        )
        for each in finding.measures
    )
    return measurements


def _site(site: Concept, side: Side | None) -> sr.FindingSite:
    return sr.FindingSite(Code(*site), _SIDES[side] if side else None)


def _remarks(result: Result) -> list[str]:
    return list(filter(None, (result.change_note, *result.notes, result.disclaimer, result.provenance)))


def _container(heading: Code, name: Code, lines: list[str]) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(heading, is_content_continuous=False, relationship_type=_CONTAINS)
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(name, line, _CONTAINS) for line in lines]
    )
    return container


def _observer(result: Result) -> sr.ObservationContext:
    if result.verifier:
        person = sr.PersonObserverIdentifyingAttributes(result.verifier.name)
        return sr.ObservationContext(observer_person_context=sr.ObserverContext(_PERSON, person))
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(f"preread/{__version__}"), name="preread")
    return sr.ObservationContext(observer_device_context=sr.ObserverContext(_DEVICE, device))
