"""A result as DICOM objects in the source's patient and study, each in a series of its own."""

from collections.abc import Iterator
from datetime import datetime
from io import BytesIO
from typing import Any

import highdicom as hd
from pydicom import Dataset, uid

from preread import __version__
from preread.results import reports
from preread.results.identity import Identity
from preread.results.kinds import SOP_CLASSES, ObjectKind
from preread.results.picture import draw
from preread.results.result import Result, Verifier
from preread.results.source import patient_and_study, stand_in
from preread_inference.imaging.header import text

# High, so that results sort after the study's own series.
_SERIES_NUMBERS = {ObjectKind.HEATMAP: 9001, ObjectKind.SR: 9002, ObjectKind.TEXT_SR: 9003}
_SERIES_NAMES = {ObjectKind.HEATMAP: "heatmap", ObjectKind.SR: "measurements", ObjectKind.TEXT_SR: "report"}


def build_objects(result: Result, source: Dataset, now: datetime) -> dict[ObjectKind, bytes]:
    return dict(encoded_objects(result, source, now))


def encoded_objects(result: Result, source: Dataset, now: datetime) -> Iterator[tuple[ObjectKind, bytes]]:
    """What was not analysed has no measurements, and so no TID 1500 report."""
    owner = patient_and_study(source)
    for kind in ObjectKind if result.analysed else (ObjectKind.HEATMAP, ObjectKind.TEXT_SR):
        dataset = _capture(result, source) if kind is ObjectKind.HEATMAP else _report(result, source, kind)
        dataset.update(owner)
        # The kind comes early, because viewers cut descriptions short.
        name = f"{_SERIES_NAMES[kind]}: {result.title}" if result.analysed else result.title
        dataset.SeriesDescription = f"{result.change} preread {name}".lstrip()[:64]
        dataset.SeriesDate = dataset.ContentDate = dataset.InstanceCreationDate = f"{now:%Y%m%d}"
        dataset.SeriesTime = dataset.ContentTime = dataset.InstanceCreationTime = f"{now:%H%M%S}"
        if result.verifier and kind is not ObjectKind.HEATMAP:
            _verify(dataset, result.verifier, now)
        file = BytesIO()
        dataset.save_as(file, enforce_file_format=True)
        yield kind, file.getvalue()


def _common(identity: Identity, kind: ObjectKind) -> dict[str, Any]:
    return {
        "series_instance_uid": identity.series_uid(kind),
        "series_number": _SERIES_NUMBERS[kind],
        "sop_instance_uid": identity.instance_uid(kind),
        "instance_number": 1,
        "manufacturer": "preread",
        "manufacturer_model_name": "preread",
        "software_versions": __version__,
        "transfer_syntax_uid": uid.ExplicitVRLittleEndian,
    }


def _capture(result: Result, source: Dataset) -> Dataset:
    capture = hd.sc.SCImage(
        pixel_array=draw(result),
        photometric_interpretation=hd.PhotometricInterpretationValues.RGB,
        bits_allocated=8,
        coordinate_system=hd.CoordinateSystemNames.PATIENT,
        patient_orientation=("L", "F"),
        study_instance_uid=source.StudyInstanceUID,
        **_common(result.identity, ObjectKind.HEATMAP),
    )
    capture.ImageType = ["DERIVED", "SECONDARY"]
    # We burn in no patient data, but whatever the source had burned in is still there.
    capture.BurnedInAnnotation = "YES"
    capture.SourceImageSequence = [
        _reference(each.SOPClassUID, each.SOPInstanceUID) for each in _evidence(result, source)
    ]
    capture.DerivationDescription = result.provenance
    sentences = [finding.sentence for finding in result.reading.findings] or [result.not_analysed_text]
    capture.ImageComments = " ".join([*sentences, *result.headlines, result.disclaimer])
    if result.analysed:
        capture.BodyPartExamined = result.analysis.body_part(result.reading)
        capture.pop("Laterality", None)
    else:
        capture.Laterality = ""
    if text(source, "LossyImageCompression") == "01":
        capture.LossyImageCompression = "01"
    return capture


def _evidence(result: Result, source: Dataset) -> list[Dataset]:
    """The images that the findings lie on."""
    slices = {each.on.sop_instance_uid: each.on for each in result.reading.findings if each.on}
    return [stand_in(source, on) for on in slices.values()] or [stand_in(source)]


def _report(result: Result, source: Dataset, kind: ObjectKind) -> Dataset:
    # highdicom would copy, convert and search the whole tree, which takes longer than the models do.
    # So it makes the document around a bare root, and the tree goes in afterwards.
    report = hd.sr.Comprehensive3DSR(
        evidence=_evidence(result, source),
        content=reports.bare_root(),
        is_complete=True,
        **_common(result.identity, kind),
    )
    if kind is ObjectKind.SR:
        report.update(reports.measurement_report(result, source)[0])
    else:
        report.update(reports.text_report(result))
    # highdicom has no class for the Basic Text SR, whose modules are the same.
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = SOP_CLASSES[kind]
    _separate(report)
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = "99PREREAD", "preread's own concepts"
    report.CodingSchemeIdentificationSequence = [scheme]
    if result.replaces:
        series, study = Dataset(), Dataset()
        series.SeriesInstanceUID = result.replaces.series_uid(kind)
        series.ReferencedSOPSequence = [_reference(SOP_CLASSES[kind], result.replaces.instance_uid(kind))]
        study.StudyInstanceUID, study.ReferencedSeriesSequence = source.StudyInstanceUID, [series]
        report.PredecessorDocumentsSequence = [study]
    return report


def _verify(report: Dataset, verifier: Verifier, now: datetime) -> None:
    """PS3.3 C.17.2."""
    observer = Dataset()
    observer.VerifyingObserverName, observer.VerifyingOrganization = verifier.name, verifier.organization
    observer.VerificationDateTime = f"{now:%Y%m%d%H%M%S}"
    observer.VerifyingObserverIdentificationCodeSequence = []
    report.VerificationFlag, report.VerifyingObserverSequence = "VERIFIED", [observer]


def _separate(item: Dataset) -> None:
    """highdicom marks containers CONTINUOUS, which asks a viewer to run their items together."""
    if item.ValueType == "CONTAINER":
        item.ContinuityOfContent = "SEPARATE"
        for child in item.ContentSequence:
            _separate(child)


def _reference(sop_class_uid: str, sop_instance_uid: str) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class_uid, sop_instance_uid
    return item
