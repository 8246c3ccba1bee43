"""`preread models`. The running gateway takes each change up within a second."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from preread.cli.site import DEFAULT_CONFIG, ConfigOption, JsonOption, lineup_of, opened, record
from preread.cli.terminal import EXIT_FAILED, fail, one_line_errors, print_json, progress_bar, say
from preread.cli.training import DataOption, require_extra, site_sets
from preread_inference.errors import OperatorError

if TYPE_CHECKING:
    from preread.config import Config
    from preread.ledger.database import Database
    from preread.lineup import Lineup
    from preread_inference.bundle import Bundle

app = typer.Typer(
    help="Try a bundle beside the active one, prove it, promote it, and go back.", no_args_is_help=True
)

AnalysisArgument = Annotated[str, typer.Argument(help="Such as pleural_effusion.")]


@app.command("list")
@one_line_errors()
def list_models(as_json: JsonOption = False, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Show each analysis's active bundle, its candidate, and those that a rollback returns to."""
    from preread.ledger.deployments import Deployments
    from preread.library import Library
    from preread.spool import Spool

    with opened(config) as (settings, database):
        lineup, library = lineup_of(settings, database), Library(Spool.under(settings.data_dir))
        promoted = [
            library.find(each.sha256) for each in Deployments(database).all()[::-1] if each.role == "promoted"
        ]
    rows: list[dict[str, Any]] = []
    for name, mode in lineup.modes.items():
        active, *earlier = [
            *(each for each in promoted if each.manifest.analysis == name),
            lineup.configured[name],
        ]
        roles = [
            ("candidate", lineup.candidates.get(name)),
            ("active", active),
            *(("earlier", each) for each in earlier),
        ]
        rows += [
            {"analysis": name, "role": role, "mode": mode if role == "active" else None}
            | asdict(bundle.id)
            | {"reached_floor": bundle.manifest.reached_floor, "folder": str(bundle.folder)}
            for role, bundle in roles
            if bundle
        ]
    if as_json:
        return print_json({"bundles": rows})
    for row in rows:
        role = f"{row['role']}, {row['mode']}" if row["mode"] else row["role"]
        bundle = f"{row['name']} {row['version']}"
        say(
            f"{row['analysis']:18}{role:16}{bundle:30}{row['sha256'][:12]}",
            "  experimental" * (not row["reached_floor"]),
        )
    return None


@app.command()
@one_line_errors()
def install(
    folder: Annotated[Path, typer.Argument(help="A bundle.")], config: ConfigOption = DEFAULT_CONFIG
) -> None:
    """Make a bundle its analysis's candidate. It reads new studies in shadow, beside the active one."""
    from preread.ledger.deployments import Deployments
    from preread.library import Library
    from preread.spool import Spool
    from preread_inference.bundle import Bundle
    from preread_inference.reader import choose_bundles

    with opened(config) as (settings, database):
        lineup, name = lineup_of(settings, database), Bundle.open(folder).manifest.analysis
        active = _active(lineup, name)
        bundle = choose_bundles([name], {name: folder})[name]
        if bundle.id == active.id or any(
            (each.sha256, each.role) == (bundle.id.sha256, "promoted") for each in Deployments(database).all()
        ):
            raise OperatorError("that bundle is active, or is one that a rollback returns to")
        Library(Spool.under(settings.data_dir)).add(bundle)
        _assign(database, bundle, "candidate", "model installed")
    say(f"{_named(bundle)} is the candidate for {name}. Next: preread models compare {name}")


@app.command()
@one_line_errors()
def compare(
    analysis: AnalysisArgument,
    data: DataOption = None,
    as_json: JsonOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Hold the candidate against the active bundle on the site's test patients. Exits as `promote` would."""
    with opened(config) as (settings, database):
        if _objections(settings, database, analysis, data, as_json=as_json):
            raise typer.Exit(EXIT_FAILED)


@app.command()
@one_line_errors()
def promote(
    analysis: AnalysisArgument,
    data: DataOption = None,
    accept_trade: Annotated[
        bool,
        typer.Option("--accept-trade", help="Let one that differs only in its threshold be worse overall."),
    ] = False,
    as_json: JsonOption = False,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Make the candidate active if it is no worse on the site's test patients, and else exit with 1."""
    with opened(config) as (settings, database):
        before = lineup_of(settings, database)
        objections = _objections(
            settings, database, analysis, data, as_json=as_json, accept_trade=accept_trade
        )
        if lineup_of(settings, database).plan != before.plan:
            raise OperatorError("the bundles have changed meanwhile: run it again")
        candidate = before.candidates[analysis]
        if objections:
            record(
                database,
                "promotion refused",
                detail=f"{analysis}: {_named(candidate)}: {'; '.join(objections)}",
            )
            fail(f"not promoted: {_named(before.active[analysis])} stays active")
        _assign(database, candidate, "promoted", "model promoted")
    if not as_json:
        say(f"Promoted. {_named(candidate)} reads the next study, in mode {before.modes[analysis]}.")


@app.command()
@one_line_errors()
def rollback(analysis: AnalysisArgument, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """Go back to the bundle that was active before the last promotion."""
    from preread.ledger.deployments import Deployments

    with opened(config) as (settings, database):
        # By its hash alone, so that this works for a bundle that no longer opens.
        if not (promoted := Deployments(database).active().get(analysis)):
            fail(f"nothing has been promoted for {analysis}")
        Deployments(database).assign(analysis, promoted, "retired", time.time())
        record(database, "model rolled back", detail=f"{analysis}: {promoted[:12]}")
        say(f"{_named(_active(lineup_of(settings, database), analysis))} is active again.")


@app.command()
@one_line_errors()
def discard(analysis: AnalysisArgument, config: ConfigOption = DEFAULT_CONFIG) -> None:
    """End the candidate's trial."""
    with opened(config) as (settings, database):
        candidate = _candidate(lineup_of(settings, database), analysis)
        _assign(database, candidate, "retired", "model discarded")
    say(f"{_named(candidate)} no longer runs.")


@app.command()
@one_line_errors()
def refit(
    analysis: AnalysisArgument,
    sensitivity: Annotated[float, typer.Option(min=0.05, max=1, help="The wanted one, such as 0.95.")],
    out: Annotated[Path, typer.Option(help="The new bundle's folder.")],
    data: DataOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Copy the active bundle, with the threshold that gives a sensitivity on the site's cases."""
    require_extra()
    from preread_training import thresholds

    with opened(config) as (settings, database):
        active = _active(lineup_of(settings, database), analysis)
    with progress_bar() as progress:
        done = thresholds.refit(active, site_sets(settings, analysis, data), sensitivity, out, progress)
    old, new = (bundle.manifest.decision.threshold for bundle in (active, done.bundle))
    specificity = "unknown" if done.specificity is None else f"{done.specificity:.2f}"
    say(f"Threshold {new:.3f}, from {old:.3f}.")
    say(
        f"On the images that it was fitted to: sensitivity {done.sensitivity:.2f} (n = {done.positives}), "
        f"specificity {specificity}."
    )
    say(f"Next: preread models install {out}")


def _objections(
    settings: "Config",
    database: "Database",
    analysis: str,
    data: list[Path] | None,
    *,
    as_json: bool,
    accept_trade: bool = False,
) -> list[str]:
    require_extra()
    from preread.ledger.deployments import Deployments
    from preread_training import evaluation, judging

    lineup = lineup_of(settings, database)
    active, candidate = _active(lineup, analysis), _candidate(lineup, analysis)
    rows = evaluation.held_out_rows(active, site_sets(settings, analysis, data))
    with progress_bar() as progress:
        before, after = (evaluation.cases_of(bundle, rows, progress) for bundle in (active, candidate))
    verdict = judging.judge(active, before, candidate, after, accept_trade=accept_trade)
    same, read = Deployments(database).agreement_in_shadow(candidate.id.sha256)
    if as_json:
        about = {
            "active": asdict(active.id),
            "candidate": asdict(candidate.id),
            "in_shadow": {"same": same, "read": read},
        }
        print_json({"ok": not verdict.objections} | about | asdict(verdict))
        return verdict.objections
    say((f"{_named(candidate)} against {_named(active)}, on {verdict.patients} test patients", "bold"))
    say(f"{'':14}{'active':>8}{'candidate':>11}   difference (95% interval; n)")
    for each in verdict.differences:
        gain = (
            each.gain
            and f"{each.gain.value:+.3f} ({each.gain.low:+.3f} to {each.gain.high:+.3f}; {each.gain.n})"
        )
        say(f"{each.measure:14}{each.active:8.3f}{each.candidate:11.3f}   {gain or ''}")
    say(f"In shadow, it has found the same as the active bundle on {same} of {read}.")
    if not candidate.manifest.reached_floor:
        say("It has not reached its accuracy floor on test images, and its results say so.")
    if not candidate.manifest.determines("contrast"):
        say("It has not reached the floor for contrast, which it reports as not determined.")
    for objection in verdict.objections:
        say((f"Refused: {objection}.", "red"))
    return verdict.objections


def _active(lineup: "Lineup", analysis: str) -> "Bundle":
    if analysis not in lineup.modes:
        raise OperatorError(f"'{analysis}' is none of the active analyses: {', '.join(lineup.modes)}")
    return lineup.active[analysis]


def _candidate(lineup: "Lineup", analysis: str) -> "Bundle":
    _active(lineup, analysis)
    if analysis not in lineup.candidates:
        raise OperatorError(f"{analysis} has no candidate: preread models install FOLDER")
    return lineup.candidates[analysis]


def _assign(database: "Database", bundle: "Bundle", role: str, action: str) -> None:
    from preread.ledger.deployments import Deployments

    Deployments(database).assign(bundle.manifest.analysis, bundle.id.sha256, role, time.time())
    record(database, action, detail=f"{bundle.manifest.analysis}: {_named(bundle)}")


def _named(bundle: "Bundle") -> str:
    return f"{bundle.id.name} {bundle.id.version} ({bundle.id.sha256[:12]})"
