"""Which bundle reads for each analysis, and which is on trial beside it."""

from dataclasses import dataclass

from preread.config import Config, Mode
from preread.dispatch.dispatcher import Plan
from preread.ledger.deployments import Deployments
from preread.library import Library
from preread.spool import Spool
from preread_inference.bundle import Bundle, hashes


@dataclass(frozen=True)
class Lineup:
    configured: dict[str, Bundle]
    active: dict[str, Bundle]
    candidates: dict[str, Bundle]
    modes: dict[str, Mode]

    @classmethod
    def of(cls, config: Config, deployments: Deployments | None, configured: dict[str, Bundle]) -> "Lineup":
        """A promoted bundle takes the place of the configured one, and keeps its mode."""
        library = Library(Spool.under(config.data_dir))
        promoted, candidates = (
            {name: library.find(sha256) for name, sha256 in found.items() if name in configured}
            for found in ((deployments.active(), deployments.candidates()) if deployments else ({}, {}))
        )
        return cls(configured, configured | promoted, candidates, config.modes(configured))

    @property
    def plan(self) -> Plan:
        send = tuple(name for name, mode in self.modes.items() if mode is Mode.SEND)
        return Plan(hashes(self.active), send, hashes(self.candidates))
