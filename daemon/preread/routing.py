"""What the rules say of a series."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase

from preread.config import Archive, Config, Destination, Rule, Urgency
from preread_inference import analyses
from preread_inference.analyses.series import SeriesAnalysis
from preread_inference.imaging.header import Kind
from preread_inference.schema import Record

_SETTINGS = ("analyses", "destinations", "priority", "shadow")


@dataclass(frozen=True)
class Origin:
    sender: str
    station: str
    modality: str
    study_date: date | None


class Route(Record):
    """None stands for all analyses, all destinations, or the priority that the order gives."""

    rules: tuple[str, ...] = ()
    analyses: tuple[str, ...] | None = None
    destinations: tuple[str, ...] | None = None
    priority: Urgency | None = None
    shadow: bool = False
    fetched: bool = False

    def has_analysis(self, name: str) -> bool:
        return self.analyses is None or name in self.analyses

    def has_destination(self, name: str) -> bool:
        return self.destinations is None or name in self.destinations


@dataclass(frozen=True)
class Router:
    config: Config

    def route(self, origin: Origin, now: float) -> Route:
        """Each setting comes from the first rule that matches and gives it."""
        settings: dict[str, object] = {}
        names = []
        for rule in (rule for rule in self.config.rules if _applies(rule, origin, date.fromtimestamp(now))):
            if new := rule.model_dump(include=set(_SETTINGS) - settings.keys(), exclude_none=True):
                settings |= new
                names.append(rule.name)
        return Route.model_validate(settings | {"rules": names})

    def reads(self, route: Route, kind: Kind) -> bool:
        return any(
            isinstance(analyses.installed()[name], SeriesAnalysis) == (kind is Kind.CT)
            for name in filter(route.has_analysis, self.config.active)
        )

    def forwards(self, sender: str) -> list[str]:
        """The destinations that get this sender's originals. None gets its own back."""
        return [
            each.name
            for each in self.config.destinations
            if isinstance(each, Archive)
            and _matches(sender, each.forward_from)
            and not (isinstance(each, Destination) and each.ae_title == sender)
        ]


def _applies(rule: Rule, origin: Origin, today: date) -> bool:
    if rule.older_than_days is not None and not (
        origin.study_date and (today - origin.study_date).days > rule.older_than_days
    ):
        return False
    tests = (origin.sender, rule.senders), (origin.station, rule.stations), (origin.modality, rule.modalities)
    return all(patterns is None or _matches(value, patterns) for value, patterns in tests)


def _matches(value: str, patterns: Sequence[str]) -> bool:
    """Only * and ? are special."""
    return any(
        fnmatchcase(value.casefold(), pattern.strip().casefold().replace("[", "[[]")) for pattern in patterns
    )
