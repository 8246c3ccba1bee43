"""The conformance statement against the code."""

import re

import pytest
from pydicom.uid import UID

from harness.needs import ROOT
from preread import network
from preread.config import Listen
from preread.delivery.dimse import SYNTAXES
from preread.intake import receiver
from preread.results.kinds import SOP_CLASSES
from preread_inference.imaging import codecs, header, series, slices


def table(heading):
    section = (
        (ROOT / "docs" / "conformance.md").read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    )
    return dict(re.findall(r"(?m)^\| (.*?) \| (.*) \|$", section)[2:])


@pytest.mark.parametrize(
    ("heading", "uids"),
    [
        ("SOP classes that are read", header.READ_CLASSES),
        ("Transfer syntaxes of those classes", codecs.TRANSFER_SYNTAXES),
        ("SOP classes that are created", SOP_CLASSES.values()),
        ("Transfer syntaxes that are proposed", SYNTAXES),
    ],
)
def test_its_uids_and_their_names(heading, uids):
    assert list(table(heading).values()) == list(uids)
    assert all(UID(uid).name.startswith(name) for name, uid in table(heading).items())


def test_its_identity_and_limits():
    entity, listen = network.application_entity("ANY"), Listen()
    limits = [
        entity.maximum_pdu_size,
        network.TOLERATED_PDU_BYTES,
        listen.max_associations,
        listen.idle_seconds,
    ]
    limits += [
        listen.max_object_mb,
        header.MAX_INFLATED_BYTES,
        header.MAX_INFLATED_ITEMS,
        codecs.MAX_PIXELS,
        slices.MAX_SIDE_PX,
        series.MAX_SLICES,
    ]
    identity = [
        entity.implementation_class_uid,
        entity.implementation_version_name,
        listen.ae_title,
        str(listen.port),
    ]
    assert list(table("Identity and limits").values()) == identity + [f"{limit:,}" for limit in limits]


def test_its_statuses():
    statuses = (receiver.SUCCESS, receiver.OUT_OF_RESOURCES, receiver.CANNOT_UNDERSTAND)
    assert list(table("Statuses that preread answers")) == [f"{status:04X}" for status in statuses]
