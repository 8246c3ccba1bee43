"""`preread doctor`, `status` and `explain`."""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from preread import logs
from preread.cli.site import DEFAULT_CONFIG, ConfigOption, JsonOption, StudyArgument, opened, record
from preread.cli.terminal import EXIT_FAILED, fail, one_line_errors, print_json, say
from preread.operations.words import counted, iso, moment, span

if TYPE_CHECKING:
    from preread.operations.status import Status
    from preread.operations.story import Story

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_MOST_STUDIES = 50


@one_line_errors()
def doctor(
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Only hold the GPU against the CPU, and time both.")
    ] = False,
    worker: Annotated[bool, typer.Option("--worker", help="Only what a worker's host needs.")] = False,
    as_json: JsonOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Check the installation, and say how to mend what fails. Exits with 1 if something has failed."""
    from preread.config import Config
    from preread.operations.doctor import bundles_in_use, checks
    from preread.operations.gpu_check import gpu_checks

    logs.configure("warning")
    if gpu:
        unconfigured = config == DEFAULT_CONFIG and not config.exists()
        running = gpu_checks(
            bundles_in_use(Config(data_dir=config) if unconfigured else Config.from_toml(config))
        )
    else:
        running = checks(config, worker=worker)
    found = []
    for check in running:
        found.append(check)
        if not as_json:
            say((f"{check.outcome:8}", _COLOURS[check.outcome]), (f"{check.name}: ", "bold"), check.detail)
            if check.mend:
                say(" " * 8, check.mend)
    ok = all(check.outcome != "failed" for check in found)
    if as_json:
        print_json({"ok": ok, "checks": list(map(asdict, found))})
    raise typer.Exit(0 if ok else EXIT_FAILED)


@one_line_errors()
def status(as_json: JsonOption = False, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Show what waits and what needs someone. Exits with 1 if something does."""
    from preread.operations.status import status as status_of
    from preread.presence import GatewayPresence

    with opened(config) as (settings, database):
        found = status_of(settings, database, GatewayPresence.find(settings.data_dir), time.time())
    if as_json:
        values = asdict(found)
        del values["backlog"]["undelivered"]
        print_json({"ok": not found.problems} | values)
    else:
        _print_status(found)
    raise typer.Exit(EXIT_FAILED if found.problems else 0)


@one_line_errors()
def explain(study: StudyArgument, as_json: JsonOption = False, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Tell a study's story, with why each series was or was not read. Exits with 1 if it is unknown."""
    from preread.ledger.studies import Studies
    from preread.operations.story import story, timeline

    with opened(config) as (_, database):
        studies = Studies(database)
        found = studies.find(study, _MOST_STUDIES)
        told = [(story(studies.series(each)), timeline(studies.events(each))) for each in found]
        record(database, "explained", found)
    if as_json:
        lines = (
            asdict(own) | {"timeline": [{"at": iso(at), "text": text} for at, text in events]}
            for own, events in told
        )
        print_json({"studies": list(lines)})
    for own, events in () if as_json else told:
        _print_story(own, events)
    if not told:
        fail(
            "no such study has come, or retention has erased its accession number: try its UID. "
            "Senders that were turned away are in the log"
        )


def _print_status(found: "Status") -> None:
    now, work, gateway = time.time(), found.backlog, found.gateway
    rows = [
        (
            "Gateway",
            f"{gateway.listening}, up for {span(now - gateway.started_at)}" if gateway else "not running",
        )
    ]
    if gateway:
        rows.append(("Web", gateway.web_url or "down"))
        rows.append(("Workers", ", ".join(each.words for each in gateway.workers) or "none"))
    waiting = ", ".join(f"{own.count} {name}" for name, own in work.waiting.items() if own.count)
    rows.append(
        ("Queue", f"{work.receiving} receiving; {waiting or 0} waiting; {work.running} with the workers")
    )
    rows += [("Disk", f"{found.free_bytes / 1e9:,.1f} GB free"), ("To review", str(work.to_review))]
    for name, own in found.destinations.items():
        rows.append((f"To {name}", f"{own.count} waiting" + f", {own.held} of them held" * bool(own.held)))
    rows += [("Parked", _study(row)) for row in work.parked]
    rows += [
        (
            "Remove",
            f"{row['sop_instance_uid']} from {row['destination']}, study {_study(row)}",
        )
        for row in work.to_remove
    ]
    for name, value in rows:
        say((name.ljust(max(len(name) for name, _ in rows) + 2), "bold"), value)
    say()
    for problem in found.problems:
        say((problem, "red"))
    if not found.problems:
        say(("Nothing needs attention.", "green"))


def _study(row: dict[str, Any]) -> str:
    return str(row["accession_number"] or row["study_uid"])


def _print_story(story: "Story", events: list[tuple[float, str]]) -> None:
    from preread_inference.findings import percent_text

    say((f"Study {story.accession_number or story.study_uid}: {story.state}", "bold"))
    say((f"Patient {story.patient_id or '-'}, date {story.study_date or '-'}, UID {story.study_uid}", "dim"))
    for series in story.series:
        say()
        name = " ".join(filter(None, (series.modality, series.description)))
        say(
            (f"Series {name}", "bold"),
            f": {counted(series.objects, 'object')} from {series.sender} ({series.series_uid})",
        )
        for why in series.why:
            say("  ", why)
        for result in series.results:
            say("  ", (f"{result.title}. ", "bold"), " ".join([*result.fate, result.review or ""]))
            if reason := result.summary.get("reason"):
                say(f"    Not analysed: {reason}.")
            for finding in result.summary["findings"]:
                say(f"    {finding['sentence']} {percent_text(finding['probability'])}")
    say()
    for at, text in events:
        say((moment(at), "dim"), f"  {text}")
    say()
