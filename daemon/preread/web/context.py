"""What pages and metrics read the gateway through."""

import threading
from typing import TYPE_CHECKING

from preread.config import Config
from preread.drift import Drift, drifts
from preread.ledger.database import Database
from preread.ledger.observations import Observations
from preread.ledger.reviews import Reviews
from preread.operations.status import Status, status
from preread.review.agreement import Agreement, agreement

if TYPE_CHECKING:
    from preread.gateway import Gateway

_DRIFT_KEPT_SECONDS = 60


class Context:
    def __init__(self, gateway: "Gateway", database: Database) -> None:
        self.gateway, self.database = gateway, database
        self._drifts: tuple[float, list[Drift]] = (0, [])
        self._computing = threading.Lock()

    @property
    def config(self) -> Config:
        return self.gateway.config

    def now(self) -> float:
        return self.gateway.clock()

    def status(self) -> Status:
        return status(self.config, self.database, self.gateway.presence(), self.now())

    def drifts(self, *, fresh: bool = False) -> list[Drift]:
        with self._computing:
            if fresh or abs(self.now() - self._drifts[0]) > _DRIFT_KEPT_SECONDS:
                found = drifts(Observations(self.database), self.gateway.lineup.plan.bundles, self.now())
                self._drifts = self.now(), found
            return self._drifts[1]

    def agreements(self) -> dict[str, Agreement]:
        """With each analysis's active bundle."""
        tallies, lineup = Reviews(self.database).tallies(), self.gateway.lineup
        return {
            name: agreement(
                [each for each in tallies if each.bundle == lineup.active[name].id.sha256],
                Observations(self.database).doubtful_share(name, lineup.active[name].id.sha256),
            )
            for name in lineup.modes
        }
