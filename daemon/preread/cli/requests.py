"""`preread retry` and `preread fetch`, which ask the gateway for work."""

import time
from dataclasses import asdict
from datetime import datetime
from enum import StrEnum
from typing import Annotated

import typer

from preread.cli.site import DEFAULT_CONFIG, ConfigOption, JsonOption, WantedArgument, opened, record
from preread.cli.terminal import EXIT_FAILED, fail, one_line_errors, print_json, say
from preread.operations.words import counted
from preread_inference.errors import OperatorError

_DAY = ["%Y-%m-%d", "%Y%m%d"]


class FetchPriority(StrEnum):
    LOW = "low"
    NORMAL = "normal"


@one_line_errors()
def retry(
    wanted: WantedArgument = None,
    destination: Annotated[str | None, typer.Option(help="Only the deliveries to this one.")] = None,
    reanalyse: Annotated[
        bool,
        typer.Option("--reanalyse", help="Read the study again, and issue new results whatever is found."),
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Try waiting deliveries now, and parked jobs again. Exits with 1 if a study or its images are gone."""
    from preread.ledger.repairs import Retried, retry_deliveries, retry_jobs
    from preread.ledger.studies import Studies
    from preread.routing import Router

    if reanalyse and (wanted is None or destination):
        raise OperatorError("--reanalyse takes a study, and no --destination")
    with opened(config) as (settings, database):
        if destination and destination not in (names := [each.name for each in settings.destinations]):
            raise OperatorError(
                f"there is no destination '{destination}': there are {', '.join(names) or 'none'}"
            )
        studies = [] if wanted is None else Studies(database).find(wanted, 1000)
        now = time.time()
        retried = (
            Retried()
            if destination
            else retry_jobs(database, Router(settings), wanted, now, forced=reanalyse)
        )
        retried.deliveries = retry_deliveries(database, wanted, destination, now)
        record(database, "reanalysed" if reanalyse else "retried", [None] if wanted is None else studies)
    if as_json:
        print_json(asdict(retried))
    elif studies or wanted is None:
        say(f"Queued {counted(retried.jobs, 'job')}. Sending {counted(retried.deliveries, 'object')} now.")
    if wanted is not None and not studies:
        fail("the ledger has no such study")
    if retried.images_gone:
        fail(f"retention has removed images of {retried.images_gone} series: send them again")


@one_line_errors()
def fetch(
    accession: Annotated[list[str] | None, typer.Option(help="An accession number. Repeatable.")] = None,
    since: Annotated[datetime | None, typer.Option(formats=_DAY, help="The first study date.")] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=_DAY, help="The last.", show_default="today")
    ] = None,
    modality: Annotated[
        list[str] | None, typer.Option(help="With dates. Repeatable.", show_default="CR, DX, CT")
    ] = None,
    source: Annotated[
        str | None, typer.Option("--from", help="A destination's name.", show_default="the only one")
    ] = None,
    send: Annotated[
        bool, typer.Option("--send", help="Send the results, and do not keep them in shadow.")
    ] = False,
    priority: FetchPriority = FetchPriority.LOW,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the studies.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line for each study.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Pull earlier studies from a PACS by C-FIND and C-MOVE. Exits with 1 if one did not come."""
    from preread.config import Destination
    from preread.delivery.channel import NotStoredError
    from preread.operations.fetching import Fetcher

    if bool(accession) == bool(since) or (accession and (until or modality)):
        raise OperatorError("give --accession, or else --since, which may have --until and --modality")
    with opened(config) as (settings, database):
        known = [each for each in settings.destinations if isinstance(each, Destination)]
        if len(chosen := [each for each in known if source in (None, each.name)]) != 1:
            raise OperatorError(
                f"name the PACS with --from: there are {', '.join(each.name for each in known) or 'none'}"
            )
        fetcher, missing, failures = Fetcher(settings, chosen[0]), [], 0
        last = (until or datetime.now()).date()
        studies = list(fetcher.by_date(since.date(), last, modality or ("CR", "DX", "CT"))) if since else []
        for number in accession or ():
            studies += (found := fetcher.by_accession(number))
            missing += [number] * (not found)
        if not dry_run:
            record(
                database, "fetch", detail=f"{counted(len(studies), 'study', 'studies')} from {chosen[0].name}"
            )
        for study in dict.fromkeys(studies):
            try:
                outcome = (
                    "found" if dry_run else fetcher.move(database, study, priority.value, shadow=not send)
                )
            except NotStoredError as error:
                outcome, failures = f"failed: {error}", failures + 1
            if as_json:
                print_json(asdict(study) | {"outcome": outcome}, indent=None)
            else:
                say(f"{study.study_date:10}{study.modalities:10}{study.accession_number:18}{outcome}")
    if missing or not studies:
        fail(f"'{chosen[0].name}' has no study {', '.join(missing) or 'of those dates and modalities'}")
    raise typer.Exit(EXIT_FAILED if failures else 0)
