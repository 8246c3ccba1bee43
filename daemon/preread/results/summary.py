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
    if reading.notes:
        summary["notes"] = list(reading.notes)
    if reading.bundle:
        summary["bundle"] = asdict(reading.bundle)
    return summary


def _finding(finding: Finding) -> dict[str, Any]:
    graded = {} if finding.severity is None else {"severity": round(finding.severity, 2)}
    return {
        "finding": finding.finding,
        "side": finding.side,
        "value": finding.value,
        "present": finding.present,
        "probability": round(finding.probability, 4),
        "needs_review": finding.needs_review,
        "review_reasons": list(finding.doubts),
        **graded,
        "sentence": finding.sentence,
    }
