"""An evaluation as one HTML file, and its figures as the table of a model card."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from preread_inference.bundle import Figure, Manifest
from preread_inference.figures import TITLES
from preread_training import plots
from preread_training.cases import Case
from preread_training.evaluation import Evaluation
from preread_training.tasks import task_for

_WORST_SHOWN = 8


def html(evaluation: Evaluation) -> str:
    manifest = evaluation.manifest
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    return pages.get_template("report.html").render(
        bundle=evaluation.bundle.id,
        manifest=manifest,
        floor=floor_sentence(manifest),
        table=_table(manifest),
        sets={name: _section(cases, manifest) for name, cases in evaluation.sets.items()},
    )


def markdown(manifest: Manifest) -> str:
    return markdown_table(_table(manifest))


def markdown_table(table: Sequence[Sequence[str]]) -> str:
    header, *rows = table
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def floor_sentence(manifest: Manifest) -> str:
    if not manifest.floors:
        return "The bundle states no floor."
    return f"The bundle has {'' if manifest.reached_floor else 'not '}reached its floor."


def _table(manifest: Manifest) -> list[list[str]]:
    sets = manifest.figures
    rows = [
        [title, *(_cell(figures.get(name)) for figures in sets.values())]
        for name, title in TITLES.items()
        if any(name in figures for figures in sets.values())
    ]
    return [["Figure (95% interval; n)", *sets], *rows]


def _cell(figure: Figure | None) -> str:
    return f"{figure.value:.3f} ({figure.low:.3f} to {figure.high:.3f}; {figure.n})" if figure else ""


def _section(all_cases: Sequence[Case], manifest: Manifest) -> dict[str, Any]:
    cases = [case for case in all_cases if not case.declined]
    wrong = [case for case in cases if not case.label.worst <= case.called <= max(case.label.high)]
    wrong.sort(key=lambda case: case.classes[case.label.worst : max(case.label.high) + 1].sum())
    return {
        "images": len(all_cases),
        "model_labelled": sum(case.row.model_labelled for case in all_cases),
        "declined": Counter(case.declined for case in all_cases if case.declined),
        "charts": list(plots.charts(cases, manifest.labels, graded=task_for(manifest.analysis).graded)),
        "errors": [_error(case, manifest.labels) for case in wrong[:_WORST_SHOWN]],
    }


def _error(case: Case, labels: Sequence[str]) -> dict[str, Any]:
    said = [f"{finding.sentence} {finding.probability_text}" for finding in case.findings]
    return {
        "picture": plots.film_picture(case),
        "file": case.row.path.name,
        "label": " or ".join(labels[case.label.worst : max(case.label.high) + 1]),
        "said": said or [f"Called {labels[case.called]}."],
    }
