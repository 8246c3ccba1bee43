"""Findings as a table for people."""

from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from preread.cli.terminal import printable
from preread.results.result import DISCLAIMER
from preread.results.summary import is_disease
from preread_inference.findings import percent_text


def print_findings(lines: Iterable[dict[str, Any]]) -> None:
    """`lines` are those of `analyze --json`."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("Input", overflow="fold", max_width=32)
    table.add_column("Finding")
    table.add_column("Probability", justify="right", no_wrap=True)
    for path, group in groupby(lines, key=lambda line: line["path"]):
        own = list(group)
        rows = [row for line in own for row in _rows(line)]
        rows += [(Text(note, "dim"), "") for note in _notes(own)]
        for index, row in enumerate(rows):
            table.add_row(Text("" if index else _name(path, own[0].get("instances", 1))), *row)
        table.add_section()
    console = Console(highlight=False)
    console.print(table)
    console.print(DISCLAIMER)


def _rows(line: dict[str, Any]) -> list[tuple[Text, str]]:
    if line["status"] != "analysed":
        subject = f" for {line['analysis']}" if line["analysis"] else ""
        style = "red" if line["status"] == "failed" else ""
        return [(Text(f"Not analysed{subject} ({line['status']}): {line['reason']}.", style), "")]
    alerts = [(Text(alert, "bold magenta"), "") for alert in line.get("alerts", [])]
    return [
        (
            Text(
                each["sentence"],
                "bold yellow" if is_disease(each) else "cyan" if each["needs_review"] else "",
            ),
            percent_text(each["probability"]),
        )
        for each in line["findings"]
    ] + alerts


def _notes(lines: list[dict[str, Any]]) -> list[str]:
    """A note that all analyses share stands once; any other, after its analysis's name."""
    shared = [
        note for note in lines[0].get("notes", []) if all(note in line.get("notes", []) for line in lines)
    ]
    own = [(line["analysis"], note) for line in lines for note in line.get("notes", []) if note not in shared]
    return shared + [f"{analysis}: {note}" for analysis, note in own]


def _name(path: str, instances: int) -> str:
    file = Path(path)
    name = f"{file.parent.name}/{file.name}".lstrip("/") + (
        f" and {instances - 1} more" if instances > 1 else ""
    )
    return printable(name)
