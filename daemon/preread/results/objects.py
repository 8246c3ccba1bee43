"""A result as DICOM objects in the source's patient and study, each in a series of its own.

highdicom makes the reports' content. Its classes for whole documents would take as long as the models do.
"""

from datetime import datetime
from io import BytesIO

from pydicom import Dataset, FileMetaDataset, uid

from preread import __version__
from preread.results import reports
from preread.results.identity import IMPLEMENTATION_CLASS_UID, IMPLEMENTATION_VERSION_NAME
from preread.results.kinds import SOP_CLASSES, ObjectKind
from preread.results.picture import draw
from preread.results.result import Result, Verifier
from preread.results.source import patient_and_study
from preread_inference.imaging.header import text

# High, so that results sort after the study's own series.
_SERIES_NUMBERS = {ObjectKind.HEATMAP: 9001, ObjectKind.SR: 9002, ObjectKind.TEXT_SR: 9003}
_SERIES_NAMES = {ObjectKind.HEATMAP: "heatmap", ObjectKind.SR: "measurements", ObjectKind.TEXT_SR: "report"}


def build_objects(result: Result, source: Dataset, now: datetime) -> dict[ObjectKind, bytes]:
    return {kind: build_object(kind, result, source, now) for kind in result.kinds}


def build_object(kind: ObjectKind, result: Result, source: Dataset, now: datetime) -> bytes:
    dataset = _common(kind, result, source, now)
    if kind is ObjectKind.HEATMAP:
        _add_capture(dataset, result, source)
    else:
        _add_report(dataset, kind, result, source)
        if result.verifier:
            _verify(dataset, result.verifier, now)
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _common(kind: ObjectKind, result: Result, source: Dataset, now: datetime) -> Dataset:
    dataset = patient_and_study(source)
    dataset.file_meta = meta = FileMetaDataset()
    meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    meta.ImplementationClassUID = uid.UID(IMPLEMENTATION_CLASS_UID)
    meta.ImplementationVersionName = IMPLEMENTATION_VERSION_NAME
    dataset.SOPClassUID, dataset.SOPInstanceUID = SOP_CLASSES[kind], result.identity.instance_uid(kind)
    dataset.SeriesInstanceUID = result.identity.series_uid(kind)
    dataset.SeriesNumber, dataset.InstanceNumber = _SERIES_NUMBERS[kind], 1
    dataset.Manufacturer = dataset.ManufacturerModelName = "preread"
    dataset.SoftwareVersions = __version__
    # The kind comes early, because viewers cut descriptions short.
    name = f"{_SERIES_NAMES[kind]}: {result.title}" if result.analysed else result.title
    dataset.SeriesDescription = f"{result.change} preread {name}".lstrip()[:64]
    dataset.SeriesDate = dataset.ContentDate = dataset.InstanceCreationDate = f"{now:%Y%m%d}"
    dataset.SeriesTime = dataset.ContentTime = dataset.InstanceCreationTime = f"{now:%H%M%S}"
    return dataset


def _add_capture(capture: Dataset, result: Result, source: Dataset) -> None:
    """PS3.3 A.8.1."""
    capture.set_pixel_data(draw(result), "RGB", 8, generate_instance_uid=False)
    capture.Modality, capture.ConversionType, capture.PatientOrientation = "OT", "DI", ["L", "F"]
    capture.DateOfSecondaryCapture, capture.TimeOfSecondaryCapture = capture.ContentDate, capture.ContentTime
    capture.ImageType = ["DERIVED", "SECONDARY"]
    # We burn in no patient data, but whatever the source had burned in is still there.
    capture.BurnedInAnnotation = "YES"
    capture.SourceImageSequence = _evidence(result, source)
    capture.DerivationDescription = result.provenance
    sentences = [finding.sentence for finding in result.reading.findings] or [result.not_analysed_text]
    capture.ImageComments = " ".join([*sentences, *result.headlines, result.disclaimer])
    if result.analysed:
        capture.BodyPartExamined = result.analysis.body_part(result.reading)
    else:
        capture.Laterality = ""
    if text(source, "LossyImageCompression") == "01":
        capture.LossyImageCompression = "01"


def _evidence(result: Result, source: Dataset) -> list[Dataset]:
    """The images that the findings lie on."""
    slices = {each.on.sop_instance_uid: each.on for each in result.reading.findings if each.on}
    references = [_reference(on.sop_class_uid, on.sop_instance_uid) for on in slices.values()]
    return references or [_reference(source.SOPClassUID, source.SOPInstanceUID)]


def _add_report(report: Dataset, kind: ObjectKind, result: Result, source: Dataset) -> None:
    """PS3.3 A.35: both kinds have the same modules."""
    measured = kind is ObjectKind.SR
    report.update(reports.measurement_report(result, source)[0] if measured else reports.text_report(result))
    _separate(report)
    report.Modality, report.CompletionFlag = "SR", "COMPLETE"
    report.VerificationFlag, report.PreliminaryFlag = "UNVERIFIED", "PRELIMINARY"
    report.ReferencedPerformedProcedureStepSequence, report.PerformedProcedureCodeSequence = [], []
    report.CurrentRequestedProcedureEvidenceSequence = _in_study(
        source, source.SeriesInstanceUID, _evidence(result, source)
    )
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = "99PREREAD", "preread's own concepts"
    report.CodingSchemeIdentificationSequence = [scheme]
    if result.replaces:
        earlier = _reference(SOP_CLASSES[kind], result.replaces.instance_uid(kind))
        report.PredecessorDocumentsSequence = _in_study(source, result.replaces.series_uid(kind), [earlier])


def _in_study(source: Dataset, series_uid: str, references: list[Dataset]) -> list[Dataset]:
    """PS3.3 C.17.2.1."""
    series, study = Dataset(), Dataset()
    series.SeriesInstanceUID, series.ReferencedSOPSequence = series_uid, references
    study.StudyInstanceUID, study.ReferencedSeriesSequence = source.StudyInstanceUID, [series]
    return [study]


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
