"""`preread analyze`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from preread import logs
from preread.cli.terminal import EXIT_FAILED, one_line_errors, progress_bar
from preread_inference.errors import OperatorError
from preread_inference.runtime import Device, Runtime, available_cores


@one_line_errors()
def analyze(
    paths: Annotated[list[Path], typer.Argument(exists=True, help="DICOM files, or folders of them.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each analysis.")] = False,
    out: Annotated[Path | None, typer.Option(file_okay=False, help="Write the DICOM results here.")] = None,
    device: Annotated[Device, typer.Option(help="Where the models run.")] = Device.AUTO,
    bundle: Annotated[
        list[Path] | None, typer.Option(help="Use this bundle in place of the shipped one for its analysis.")
    ] = None,
) -> None:
    """Run every analysis on files, without the daemon. Exits with 1 if a file could not be read."""
    from preread import batch, inputs
    from preread.cli.table import print_findings
    from preread_inference import analyses
    from preread_inference.bundle import Bundle
    from preread_inference.reader import Reader, choose_bundles

    logs.configure("warning")
    folders = {Bundle.open(folder).manifest.analysis: folder for folder in bundle or []}
    bundles = choose_bundles(analyses.installed(), folders)
    if not (files := inputs.files_in(paths)):
        raise OperatorError("there are no files in " + ", ".join(map(str, paths)))
    if out:
        out.mkdir(parents=True, exist_ok=True)
    shown, failed = [], False
    with progress_bar() as progress:
        sources = inputs.group(progress.track(files, description="Reading headers"))
        threads = min(available_cores(), len(sources))
        reader = Reader(bundles, Runtime(device, available_cores() // threads))
        results = batch.analyse_all(sources, reader, out, threads)
        for lines in progress.track(results, total=len(sources), description="Analysing"):
            failed |= any(line["status"] == "failed" for line in lines)
            if as_json:
                print(*map(json.dumps, lines), sep="\n", flush=True)
            else:
                shown += lines
    if not as_json:
        print_findings(shown)
    if failed:
        raise typer.Exit(EXIT_FAILED)
