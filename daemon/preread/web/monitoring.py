"""/healthz, /readyz and /metrics. They need no login, and hold no patient data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from preread import __version__
from preread.intake.receiver import MEGABYTE
from preread.web.context import Context

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def monitoring(context: Context) -> APIRouter:
    router = APIRouter()

    @router.api_route("/healthz", methods=["GET", "HEAD"])
    def healthz() -> Response:
        return _verdict(context.gateway.presence().stuck)

    @router.api_route("/readyz", methods=["GET", "HEAD"])
    def readyz() -> Response:
        presence = context.gateway.presence()
        return _verdict(presence.stuck + presence.hindered)

    @router.get("/metrics")
    def metrics() -> Response:
        return Response(
            generate_latest(REGISTRY) + generate_latest(_Gauges(context)), media_type=_TEXT_FORMAT
        )

    return router


def _verdict(problems: Sequence[str]) -> Response:
    return JSONResponse({"ok": not problems, "problems": problems}, 503 if problems else 200)


@dataclass(frozen=True)
class _Gauges(Collector):
    """Read from the ledger at each scrape, so that they are right after a restart."""

    context: Context

    def collect(self) -> Iterator[Metric]:
        context, now, state = self.context, self.context.now(), self.context.status()
        gateway, work, lineup = state.gateway, state.backlog, context.gateway.lineup
        assert gateway is not None
        for name, meaning, value in (
            ("healthy", "As /healthz.", not gateway.stuck),
            ("ready", "As /readyz.", not (gateway.stuck or gateway.hindered)),
            ("config_in_use", "Whether all of the last reload took effect.", not gateway.config_fault),
            ("broker_up", "0 while jobs cannot be handed to Redis.", not gateway.broker_is_down),
            ("worker_processes", "Those in service.", sum(each.processes for each in gateway.workers)),
            ("disk_free_bytes", "On the spool's disk.", state.free_bytes),
            (
                "disk_min_free_bytes",
                "Below this, intake pauses.",
                context.config.storage.min_free_mb * MEGABYTE,
            ),
            ("series_receiving", "CT series that are not complete yet.", work.receiving),
            ("jobs_running", "Jobs that are with the workers.", work.running),
            ("jobs_parked", "Jobs that were given up.", len(work.parked)),
            ("objects_to_remove", "In a PACS under identifiers that were corrected.", len(work.to_remove)),
            ("review_queue", "Results that wait for a reader.", work.to_review),
        ):
            yield GaugeMetricFamily(f"preread_{name}", meaning, value=value)
        yield _gauge("build_info", "The version.", "version", {(__version__,): 1})
        for noun, label, queues in (
            ("jobs", "priority", work.waiting),
            ("deliveries", "destination", state.destinations),
        ):
            yield _gauge(
                f"{noun}_waiting",
                "How many wait.",
                label,
                {(key,): each.count for key, each in queues.items()},
            )
            ages = {(key,): now - (each.since or now) for key, each in queues.items()}
            yield _gauge(f"{noun}_oldest_seconds", "How long the oldest has waited.", label, ages)
        for key, meaning in (
            ("failing", "Those whose last attempt failed."),
            ("held", "Those that wait for their study."),
        ):
            counts = {(name,): getattr(each, key) for name, each in state.destinations.items()}
            yield _gauge(f"deliveries_{key}", meaning, "destination", counts)
        bundles = {
            (name, mode, lineup.active[name].id.name, lineup.active[name].id.version): 1
            for name, mode in lineup.modes.items()
        }
        yield _gauge("bundle_info", "The active bundles.", "analysis mode bundle version", bundles)
        judged = {(each.station, each.signal): each for each in context.drifts() if each.distance is not None}
        raised = {key: each.raised for key, each in judged.items()}
        yield _gauge("drift", "1 where recent images differ from the baseline.", "station signal", raised)
        distances = {key: each.distance or 0 for key, each in judged.items()}
        yield _gauge("drift_distance", "By how much, from 0 to 1.", "station signal", distances)
        agreed = {(name,): each.estimate[0] for name, each in context.agreements().items() if each.estimate}
        yield _gauge("reader_agreement_ratio", "Estimated for all results.", "analysis", agreed)


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"preread_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(list(map(str, key)), value)
    return family
