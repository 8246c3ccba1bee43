"""A reading as plain data: the line of `analyze --json`, and what the ledger keeps."""

from dataclasses import asdict
from typing import Any

from preread_inference.findings import Finding, Reading


def summarise(reading: Reading) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "analysis": reading.analysis,
        "status": reading.status,
        "findings": [_finding(finding) for finding in reading.findings],
    }
    if reading.reason:
        summary["reason"] = reading.reason
    if reading.summary:
        summary["summary"] = reading.summary
    summary |= reading.details
    if reading.alerts:
        summary["alerts"] = list(reading.alerts)
    if reading.notes:
        summary["notes"] = list(reading.notes)
    if reading.bundle:
        summary["bundle"] = asdict(reading.bundle)
    return summary


def is_disease(finding: dict[str, Any]) -> bool:
    return (
        finding["present"]
        and finding["finding"] not in ("body_region", "contrast")
        and finding["value"] != "normal"
    )


def _finding(finding: Finding) -> dict[str, Any]:
    amounts: dict[str, Any] = {each.key: round(each.share, 4) for each in finding.measures}
    if finding.severity is not None:
        amounts["severity"] = round(finding.severity, 2)
    if extent := finding.extent:
        amounts["slice_range"] = [extent.first, extent.last]
        amounts["image_numbers"] = extent.image_numbers and list(extent.image_numbers)
        amounts["z_mm"] = [round(z_mm, 1) for z_mm in extent.z_mm]
    return {
        "finding": finding.finding,
        "side": finding.side,
        "value": finding.value,
        "present": finding.present,
        "probability": finding.probability and round(finding.probability, 4),
        "needs_review": finding.needs_review,
        "review_reasons": list(finding.doubts),
        **amounts,
        "sentence": finding.sentence,
    }
