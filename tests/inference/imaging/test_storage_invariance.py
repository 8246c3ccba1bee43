"""The same picture gives the same finding however it is stored."""

import json
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import Dataset, dcmread, dcmwrite, uid
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from harness.images import chest_pixels, film, sample, saved, with_fluid
from harness.scans import enhanced, lines, scan, turned, with_pixels, written
from harness.site import analyze_measured, preread
from preread.inputs import files_in, group

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
seeded = settings(derandomize=True, deadline=None, database=None)

ENCODERS = {
    uid.JPEGLosslessSV1: lambda pixels: imagecodecs.jpeg_encode(
        pixels, lossless=True, predictor=1, bitspersample=16
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda pixels: imagecodecs.jpeg2k_encode(
        pixels, codecformat="j2k", reversible=True
    ),
    uid.HTJ2KLossless: lambda pixels: imagecodecs.htj2k_encode(pixels, reversible=True),
}
NATIVE = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian]
syntaxes = st.sampled_from([*NATIVE, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, *ENCODERS])
names = st.sampled_from(["IM0001", "image.dcm", "1.2.840.1", "Röntgen 肺 (1).DCM", "picture.jpg", "-x"])


def write(dataset, path, syntax, *, preamble=True):
    if syntax == uid.RLELossless:
        dataset.compress(syntax, generate_instance_uid=False)
    elif syntax in ENCODERS:
        frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        if syntax not in uid.JPEG2000TransferSyntaxes:
            frames = frames.view(f"u{frames.itemsize}")
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames])
        dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    elif not syntax.is_little_endian:
        dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(exist_ok=True)
    fresh = Dataset({element.tag: element for element in dataset if not element.is_private})
    fresh.file_meta = dataset.file_meta
    dcmwrite(path, fresh, enforce_file_format=True)
    if not preamble:
        # The oldest files have no meta information either, which only an uncompressed one can do without.
        content = path.read_bytes()
        path.write_bytes(
            content[144 + struct.unpack_from("<I", content, 140)[0] if syntax in NATIVE else 132 :]
        )
    return path


def verdicts(by_analysis):
    return [
        (each["finding"], each["side"], each["value"])
        for line in by_analysis.values()
        for each in line["findings"]
    ]


def chances(by_analysis):
    return [each["probability"] for line in by_analysis.values() for each in line["findings"]]


# Eight bits, so that every depth below holds the very same picture.
PICTURE = with_fluid(chest_pixels(), "left") // 16


@pytest.fixture(scope="module")
def plain_film(reader, tmp_path_factory):
    return lines([saved(film(PICTURE), tmp_path_factory.mktemp("plain") / "film")], reader)


@settings(seeded, max_examples=60)
@given(
    syntax=syntaxes,
    bits=st.sampled_from([8, 10, 12, 14, 15]),
    signed=st.booleans(),
    inverted=st.booleans(),
    turns=st.integers(0, 7),
    display=st.sampled_from(["none", "rescale", "window", "modality table", "voi table"]),
    character_set=st.sampled_from([None, "ISO_IR 100", "ISO_IR 192", "GB18030"]),
    name=names,
    preamble=st.booleans(),
)
def test_a_film(
    reader,
    plain_film,
    tmp_path_factory,
    syntax,
    bits,
    signed,
    inverted,
    turns,
    display,
    character_set,
    name,
    preamble,
):
    pixels = (255 - PICTURE if inverted else PICTURE).astype(int) << (bits - 8)
    lowest = -(1 << (bits - 1)) if signed and "table" not in display else 0
    axes = ["R" if turns & 1 else "L", "H" if turns & 2 else "F"]
    pixels = pixels[:: -1 if turns & 2 else 1, :: -1 if turns & 1 else 1] + lowest
    dataset = film(PatientOrientation=axes[::-1] if turns & 4 else axes, SpecificCharacterSet=character_set)
    with_pixels(dataset, (pixels.T if turns & 4 else pixels).astype(np.int16 if lowest else np.uint16))
    dataset.PhotometricInterpretation = "MONOCHROME1" if inverted else "MONOCHROME2"
    if syntax not in ENCODERS:
        dataset.BitsStored, dataset.HighBit = bits, bits - 1
    if display == "rescale":
        dataset.RescaleSlope, dataset.RescaleIntercept = 0.37, -120
    elif display == "window":
        dataset.WindowCenter, dataset.WindowWidth = lowest + (1 << (bits - 1)), 1 << bits
    elif "table" in display:
        table = Dataset()
        table.add_new("LUTDescriptor", "US", [1 << bits, 0, 16])
        table.add_new(
            "LUTData",
            "OW",
            (np.arange(1 << bits) << (16 - bits)).astype(">u2" if syntax == NATIVE[2] else "<u2").tobytes(),
        )
        setattr(dataset, "VOILUTSequence" if display == "voi table" else "ModalityLUTSequence", [table])

    read = lines([write(dataset, tmp_path_factory.mktemp("film") / name, syntax, preamble=preamble)], reader)

    assert verdicts(read) == verdicts(plain_film)
    assert chances(read) == pytest.approx(chances(plain_film), abs=0.002)
    assert verdicts(read)[1][2] != "none"


def short_scan():
    return scan("abdomen-contrast")[2:22:4]


@pytest.fixture(scope="module")
def plain_series(region_reader, tmp_path_factory):
    return lines(written(short_scan(), tmp_path_factory.mktemp("ct") / "plain"), region_reader)


@settings(seeded, max_examples=25)
@given(
    syntax=syntaxes,
    how=st.sampled_from(["supine", "feet first", "prone", "on the side"]),
    offset=st.sampled_from([0, 1024, 3000]),
    order=st.permutations(range(5)),
    multiframe=st.booleans(),
    preamble=st.booleans(),
)
def test_a_ct_series(
    region_reader, plain_series, tmp_path_factory, syntax, how, offset, order, multiframe, preamble
):
    folder, datasets = tmp_path_factory.mktemp("ct"), [turned(short_scan()[index], how) for index in order]
    for dataset in datasets:
        with_pixels(dataset, (dataset.pixel_array + offset).astype(np.uint16 if offset > 2000 else np.int16))
        dataset.RescaleIntercept = -1024 - offset
        dataset.add_new("PixelPaddingValue", "US" if offset > 2000 else "SS", offset - 2000)
    for index, dataset in enumerate([enhanced(datasets)] if multiframe else datasets):
        write(dataset, folder / str(index), syntax, preamble=preamble)

    (series,) = group(files_in([folder]))
    read = lines(series.paths, region_reader)

    assert (verdicts(read), chances(read)) == (verdicts(plain_series), chances(plain_series))
    assert len(verdicts(read)) == 3


@pytest.mark.parametrize("given_path", [".", "DICOMDIR"])
def test_a_dicomdir_changes_nothing(tmp_path, plain_film, given_path):
    medium = FileSet()
    medium.add(dcmread(saved(film(PICTURE, SeriesNumber=1, InstanceNumber=1), tmp_path / "film")))
    medium.write(tmp_path / "cd")
    done = preread("analyze", given_path, "--json", cwd=tmp_path / "cd")
    assert verdicts(dict(enumerate(map(json.loads, done.stdout.splitlines())))) == verdicts(plain_film)


def library_files():
    folders = [Path(pydicom.__file__).parent / "data", Path(sample("RG1_UNCR.dcm")).parent]
    for path in sorted(each for folder in folders for each in folder.rglob("*") if each.is_file()):
        with suppress(Exception):
            if dcmread(path, force=True, specific_tags=["Modality"]).Modality in ("CT", "CR", "DX"):
                yield path


def test_every_ct_cr_and_dx_file_of_pydicom_is_read_or_gets_its_cause(reader):
    outcomes = {path: lines([path], reader) for path in library_files()}

    assert len(outcomes) > 60
    for path, by_analysis in outcomes.items():
        for line in by_analysis.values():
            assert line["findings"] if line["status"] == "analysed" else line["reason"], path
            assert "could not be processed" not in line.get("reason", ""), path
    by_name = {path.name: verdicts(each) for path, each in outcomes.items()}
    assert (
        by_name["RG1_UNCR.dcm"]
        == by_name["RG1_J2KR.dcm"]
        == by_name["RG1_UNCI.dcm"]
        == by_name["RG1_J2KI.dcm"]
        != []
    )
    assert by_name["693_UNCR.dcm"][0] == by_name["693_J2KR.dcm"][0] == by_name["693_J2KI.dcm"][0] != []


@pytest.mark.parametrize("syntax", [*ENCODERS, uid.DeflatedExplicitVRLittleEndian])
def test_a_small_file_that_would_decompress_to_a_huge_image_is_refused_in_little_memory(tmp_path, syntax):
    dataset = write(film(np.zeros((256, 256))), tmp_path / "bomb", syntax)
    content = bytearray(dataset.read_bytes())
    if syntax in uid.JPEG2000TransferSyntaxes:
        struct.pack_into(">2I8x2I", content, content.index(b"\xff\x4f\xff\x51") + 8, *[30000] * 4)
    elif syntax in ENCODERS:
        marker = b"\xff\xf7\x00\x0b" if syntax == uid.JPEGLSLossless else b"\xff\xc3\x00\x0b"
        struct.pack_into(">2H", content, content.index(marker) + 5, 30000, 30000)
    else:
        deflater = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        content[144 + struct.unpack_from("<I", content, 140)[0] :] = b"".join(
            [*(deflater.compress(bytes(10**7)) for _ in range(60)), deflater.flush()]
        )
    dataset.write_bytes(content)

    (line,), peak_kb = analyze_measured(dataset)

    assert (line["status"], len(content) < 3_000_000, peak_kb < 300_000) == ("failed", True, True)


def test_a_small_deflated_file_of_countless_items_is_refused(reader, tmp_path):
    path = write(film(), tmp_path / "bomb", uid.DeflatedExplicitVRLittleEndian)
    content = path.read_bytes()
    endless = b"\x08\x00\x40\x11SQ\0\0\xff\xff\xff\xff" + b"\xfe\xff\x00\xe0\0\0\0\0" * 300_000
    path.write_bytes(
        content[: 144 + struct.unpack_from("<I", content, 140)[0]] + zlib.compress(endless, wbits=-15)
    )
    assert "too large when inflated" in lines([path], reader)[None]["reason"]


def test_a_series_of_too_many_slices_is_refused_at_once(region_reader, tmp_path):
    (path,) = written(short_scan()[:1], tmp_path)
    assert "more than 20,000 slices" in lines([path] * 20_001, region_reader)[None]["reason"]
