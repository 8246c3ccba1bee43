import pytest
from pydicom import Dataset, dcmread, uid

from harness.images import film, sample
from preread_inference.imaging.header import Header, Kind, age_years, open_dicom

CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}


@pytest.mark.parametrize(
    ("attributes", "kind"),
    [
        ({"Modality": "OT"}, Kind.RADIOGRAPH),
        (CAPTURE | {"Modality": "DX", "ImageType": ["DERIVED", "SECONDARY"]}, Kind.RADIOGRAPH),
        (CAPTURE | {"Modality": "CT"}, Kind.OTHER),
        (CAPTURE | {"PhotometricInterpretation": "RGB"}, Kind.OTHER),
        (CAPTURE | {"ImageType": ["DERIVED", "SECONDARY"], "SourceImageSequence": [Dataset()]}, Kind.OTHER),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, Kind.OTHER),
        ({"SOPClassUID": uid.CTImageStorage, "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}, Kind.OTHER),
        ({"StudyInstanceUID": None}, Kind.OTHER),
        ({"NumberOfFrames": "01"}, Kind.RADIOGRAPH),
        ({"NumberOfFrames": 2}, Kind.OTHER),
    ],
)
def test_what_is_read(attributes, kind):
    header = Header.of(film(**attributes))
    assert (header.kind, bool(header.reason)) == (kind, kind is Kind.OTHER)


def test_enhanced_ct_is_ct():
    assert Header.of(dcmread(sample("eCT_Supplemental.dcm"))).kind is Kind.CT


@pytest.mark.parametrize(
    ("born", "stated", "years"),
    [
        ("20060506", "040Y", 18),
        ("20060507", None, 17),
        (None, "077Y", 77),
        (None, "77", 77),
        (None, "018M", 1.5),
        ("00000000", "9", 9),
        ("18000101", "009Y", 9),
        ("20300101", None, None),
        (None, "old", None),
    ],
)
def test_age_comes_from_the_dates_and_else_from_patient_age(born, stated, years):
    assert age_years(film(PatientBirthDate=born, PatientAge=stated)) == years


@pytest.mark.parametrize("implicit", [True, False])
def test_a_file_without_preamble_or_meta_information_opens(tmp_path, implicit):
    dataset = film()
    del dataset.file_meta
    dataset.save_as(tmp_path / "bare", implicit_vr=implicit, little_endian=True)
    assert (open_dicom(tmp_path / "bare").pixel_array == film().pixel_array).all()
