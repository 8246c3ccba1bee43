"""What a CT header claims about body part and contrast, held against what the pixels show."""

import re
from collections.abc import Sequence

from pydicom import Dataset

from preread_inference.findings import Finding
from preread_inference.imaging.header import text

# Parts of the defined terms of PS3.16 annex L, which also match their compounds, such as CHESTABDPELVIS.
_TERMS = {
    "brain": r"HEAD|BRAIN|SKULL|CRANI|ORBIT|SINUS|FACE|CIRCLEOFWILLIS",
    "neck": r"NECK|C_?T?SPINE|CERVICAL|LARYNX|THYROID|CAROTID|JAW|FACE|SINUS",
    "chest": r"CHEST|THORA|LUNG|HEART|MEDIASTIN|BREAST|RIB|TL?SPINE|ESOPHAG",
    "abdomen": r"ABD|LIVER|KIDNEY|PANCREA|SPLEEN|STOMACH|ADRENAL|COLON|LS?SPINE",
    "pelvis": r"PELV|HIP|BLADDER|PROSTATE|UTERUS|CERVIX|RECTUM|COLON|SSPINE",
}
_LIMBS = r"EXTREMITY|ARM|LEG|KNEE|ANKLE|FOOT|HAND|WRIST|ELBOW|THIGH"
# A scan always runs a little into its neighbours. From these lengths on, a region is a subject of its own.
_SUBSTANTIAL_MM = {"brain": 110, "neck": 150, "chest": 130, "abdomen": 190, "pelvis": 170}
_GRAZED_SHARE, _GRAZED_MM = 0.2, 50
_NO_AGENT = re.compile(r"(NO|NONE|NON|N/?A|NIL|0|PLAIN|NATIVE?|WITHOUT|NO CONTRAST|NOT? APPLIED|-+)?")
_BY_MOUTH = re.compile(r"(ORAL|RECTAL|PO)( (ROUTE|CONTRAST|ONLY))?")


def disagreements(header: Dataset, regions: Sequence[Finding], contrast: Finding) -> dict[str, str]:
    """A sentence for `body_part` and for `contrast`, where the header differs. None quotes the header."""
    found = {"body_part": _body_part(header, regions), "contrast": _contrast(header, contrast)}
    return {key: f"Header disagrees: {words}." for key, words in found.items() if words}


def _body_part(header: Dataset, regions: Sequence[Finding]) -> str | None:
    stated = text(header, "BodyPartExamined").upper()
    named = [region for region, pattern in _TERMS.items() if re.search(pattern, stated)]
    lengths = {each.value: each.extent.length_mm for each in regions if each.extent and not each.needs_review}
    if not (lengths and (named or re.search(_LIMBS, stated))):
        return None
    least_mm = min(_GRAZED_MM, _GRAZED_SHARE * sum(lengths.values()))
    if not any(lengths.get(region, -1) >= least_mm for region in named):
        return f"its body part is {_listed(named) or 'a limb'}, but the images show {_listed(list(lengths))}"
    further = [
        each for each, length in lengths.items() if each not in named and length >= _SUBSTANTIAL_MM[each]
    ]
    return (
        f"its body part is {_listed(named)}, but the images also cover {_listed(further)}"
        if further
        else None
    )


def _contrast(header: Dataset, contrast: Finding) -> str | None:
    if contrast.probability is None or contrast.needs_review:
        return None
    agent, route = (text(header, keyword).upper() for keyword in ("ContrastBolusAgent", "ContrastBolusRoute"))
    named = bool(header.get("ContrastBolusAgentSequence")) or not _NO_AGENT.fullmatch(agent)
    if contrast.present and not named:
        return "it names no contrast agent, but the images look enhanced"
    if named and not (contrast.present or _BY_MOUTH.fullmatch(route) or _BY_MOUTH.fullmatch(agent)):
        return "it names a contrast agent, but the images look plain"
    return None


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
