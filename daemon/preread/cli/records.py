"""`preread audit`, `drop` and `removed`."""

import json
import time
from typing import Annotated

import typer

from preread.cli.site import DEFAULT_CONFIG, ConfigOption, StudyArgument, WantedArgument, opened, record
from preread.cli.terminal import fail, one_line_errors
from preread.operations.words import counted, iso


@one_line_errors()
def audit(wanted: WantedArgument = None, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Print who sent what, which bundle read it, where the results went and who has looked, as JSON lines."""
    from preread.ledger.audit import trail

    found = False
    with opened(config) as (_, database):
        for entry in trail(database, wanted):
            print(json.dumps(entry | {"at": iso(entry["at"])}))
            found = True
    if wanted is not None and not found:
        fail("the ledger has no such study")


@one_line_errors()
def drop(
    destination: Annotated[str, typer.Option(help="Its name, also if it is no longer configured.")],
    wanted: WantedArgument = None,
    originals: Annotated[bool, typer.Option("--originals", help="Forwarded images too.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Give up the results that wait for a destination. Nothing else ever discards them."""
    from preread.ledger.outbox import ORIGINAL, Outbox

    with opened(config) as (_, database):
        outbox = Outbox(database)
        kinds = outbox.waiting(destination, wanted)
        images = sum(kind == ORIGINAL for kind in kinds.values())
        if images and not originals:
            typer.echo(f"Kept: {counted(images, 'original')}, which may exist nowhere else. See --originals.")
        if not (waiting := [each for each, kind in kinds.items() if originals or kind != ORIGINAL]):
            others = ", ".join(f"{name} ({count})" for name, count in outbox.count_pending().items())
            fail(f"no such objects wait. Destinations with some: {others or 'none'}")
        what = f"objects, {images} of them originals," if images and originals else "result objects"
        if not yes:
            typer.confirm(f"Never send {len(waiting)} {what} to {destination}?", abort=True)
        count = outbox.drop(waiting, time.time())
        record(database, "deliveries dropped", detail=f"{count} for {destination}")
        typer.echo(f"Dropped {count} {'objects' if images and originals else 'result objects'}.")


@one_line_errors()
def removed(study: StudyArgument, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Say that the objects that `status` lists for a study have been deleted from the PACS."""
    from preread.ledger.repairs import mark_removed

    with opened(config) as (_, database):
        if not (count := mark_removed(database, study)):
            fail("that study has no objects to remove")
        record(database, "removal confirmed", detail=counted(count, "object"))
        typer.echo(f"Noted as removed: {counted(count, 'object')}.")
