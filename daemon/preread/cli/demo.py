"""`preread demo`."""

from pathlib import Path
from typing import Annotated

import typer

from preread import logs
from preread.cli.terminal import one_line_errors


@one_line_errors()
def demo(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, help="DICOM files or folders.", show_default="pydicom's sample images"),
    ] = None,
    out: Annotated[Path, typer.Option(file_okay=False, help="For results and previews.")] = Path(
        "demo-results"
    ),
) -> None:
    """Send real images through the daemon to a small PACS, all on loopback, and show what comes back."""
    from preread import demo as rehearsal
    from preread import inputs
    from preread.cli.table import print_findings

    logs.configure("warning")
    files = inputs.files_in(paths) if paths else rehearsal.sample_files()
    lines, saved = rehearsal.rehearse(files, out, say=lambda step: typer.echo(step, err=True))
    print_findings(lines)
    previews = [path for path in saved if path.suffix == ".png"]
    typer.echo(f"\nThe PACS received {len(saved) - len(previews)} result objects. They are in {out}/")
    for preview in previews:
        typer.echo(f"Preview: {preview}")
