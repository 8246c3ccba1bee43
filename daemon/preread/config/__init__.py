"""The configuration file. conf/preread.toml describes each key."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from preread.config.destinations import (
    AnyDestination,
    Archive,
    Destination,
    OverHttp,
    WebDestination,
    Webhook,
)
from preread.config.listeners import Listen, Sender, Web, WebSender
from preread.config.values import ClientTls, ServerTls
from preread.config.work import AnalysisSettings, Learning, Mode, Queue, Rule, Storage, Urgency
from preread_inference import analyses, views
from preread_inference.bundle import Bundle
from preread_inference.reader import choose_bundles
from preread_inference.runtime import Device
from preread_inference.schema import LocalPath, Record

__all__ = [
    "AnalysisSettings",
    "AnyDestination",
    "Archive",
    "ClientTls",
    "Config",
    "Destination",
    "Learning",
    "Listen",
    "Mode",
    "OverHttp",
    "Queue",
    "Rule",
    "Sender",
    "ServerTls",
    "Storage",
    "Urgency",
    "Web",
    "WebDestination",
    "WebSender",
    "Webhook",
]


class Config(Record):
    data_dir: LocalPath
    device: Device = Device.AUTO
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    view_bundle: LocalPath | None = None
    listen: Listen = Listen()
    web: Web = Web()
    destinations: tuple[AnyDestination, ...] = ()
    rules: tuple[Rule, ...] = ()
    storage: Storage = Storage()
    queue: Queue = Queue()
    learning: Learning = Learning()
    analyses: dict[str, AnalysisSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_are_known_and_distinct(self) -> Self:
        for name in self.analyses.keys() - analyses.installed().keys():
            raise ValueError(
                f"analyses.{name}: unknown analysis; there are {', '.join(analyses.installed())}"
            )
        for name, analysis in analyses.installed().items():
            if self._settings(name).mode in (Mode.SEND, Mode.SHADOW) and self._is_off(name):
                raise ValueError(f"analyses.{name}: it needs {analysis.follows}, which is off")
        names = [destination.name for destination in self.destinations]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise ValueError(f"destinations[{index}].name: '{name}' is used twice")
        for index, rule in enumerate(self.rules):
            for key, known in (("analyses", list(analyses.installed())), ("destinations", names)):
                for name in set(getattr(rule, key) or ()) - set(known):
                    raise ValueError(
                        f"rules[{index}].{key}: no '{name}'; there are {', '.join(known) or 'none'}"
                    )
        return self

    @property
    def active(self) -> list[str]:
        """The analyses that are not off."""
        return [name for name in analyses.installed() if not self._is_off(name)]

    def bundles(self) -> dict[str, Bundle]:
        """Those of the view classifier and of every analysis that is not off."""
        folders: dict[str, Path | None] = {name: self._settings(name).bundle for name in self.active}
        folders[views.NAME] = self.view_bundle
        return choose_bundles(self.active, {name: folder for name, folder in folders.items() if folder})

    def modes(self, bundles: dict[str, Bundle]) -> dict[str, Mode]:
        return {
            name: self._settings(name).mode or (Mode.SEND if bundle.manifest.reached_floor else Mode.SHADOW)
            for name, bundle in bundles.items()
            if name != views.NAME
        }

    def _is_off(self, name: str) -> bool:
        follows = analyses.installed()[name].follows
        return self._settings(name).mode is Mode.OFF or (follows is not None and self._is_off(follows))

    def _settings(self, analysis: str) -> AnalysisSettings:
        return self.analyses.get(analysis, AnalysisSettings())
