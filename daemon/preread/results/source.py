"""The patient and study that a result belongs to, in a form that makes a valid object."""

import re

from pydicom import Dataset

from preread_inference.imaging.header import date_of, filled, text

_ALWAYS = (
    "PatientID",
    "PatientName",
    "StudyInstanceUID",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_IF_FILLED = ("IssuerOfPatientID", "StudyDescription")
_ISSUERS = ("IssuerOfPatientIDQualifiersSequence", "IssuerOfAccessionNumberSequence")
_ISSUER_PARTS = ("LocalNamespaceEntityID", "UniversalEntityID", "UniversalEntityIDType", "IdentifierTypeCode")


def patient_and_study(source: Dataset) -> Dataset:
    """Identifiers stay as they are, in UTF-8. An invalid date, time or sex is repaired or emptied."""
    copy = filled(source, _IF_FILLED)
    copy.SpecificCharacterSet = "ISO_IR 192"
    for keyword in _ALWAYS:
        setattr(copy, keyword, text(source, keyword))
    for keyword in _ISSUERS:
        if (items := source.get(keyword)) and (issuer := filled(items[0], _ISSUER_PARTS)):
            setattr(copy, keyword, [issuer])
    for keyword in ("PatientBirthDate", "StudyDate"):
        day = date_of(source, keyword)
        setattr(copy, keyword, day.isoformat().replace("-", "") if day else "")
    time = text(source, "StudyTime").replace(":", "")
    copy.StudyTime = time if re.fullmatch(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", time) else ""
    sex = text(source, "PatientSex").upper()
    copy.PatientSex = {"MALE": "M", "FEMALE": "F"}.get(sex, sex if sex in ("M", "F", "O") else "")
    return copy
