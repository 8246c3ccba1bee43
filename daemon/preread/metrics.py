"""What the gateway counts as it works. No label holds patient data. docs/monitoring.md lists them."""

from prometheus_client import Counter, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

_QUICK = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_SLOW = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, 7200)

RECEIVED_BYTES = Counter("preread_received_bytes", "Bytes of the objects that were kept.")
RECEIVE_SECONDS = Histogram(
    "preread_receive_seconds", "From an object's first byte until it is synced.", buckets=_QUICK
)
REFUSALS = Counter("preread_refusals", "Connections and objects that were turned away.", ["reason"])
JOB_WAIT_SECONDS = Histogram(
    "preread_job_wait_seconds", "From a job's creation until a worker has it.", ["priority"], buckets=_SLOW
)
JOB_SECONDS = Histogram("preread_job_seconds", "A worker's time on a job.", ["kind"], buckets=_SLOW)
ATTEMPTS_LOST = Counter("preread_attempts_lost", "Attempts whose worker died or hung.")
RESULTS = Counter("preread_results", "Readings, in shadow or not.", ["analysis", "status"])
DELIVERIES = Counter("preread_deliveries", "Attempts to deliver an object.", ["destination", "outcome"])
DELIVERY_SECONDS = Histogram(
    "preread_delivery_seconds", "From the outbox to the destination.", ["destination"], buckets=_SLOW
)

# A series that begins at 1 shows no increase, so the first refusal would raise no alert.
for _reason in ("sender", "called_title", "tls", "too_large", "storage"):
    REFUSALS.labels(_reason)
