"""Whether a station's recent images read differently from those that came first."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from preread.ledger.observations import DECLINED, Observations, Stream

RECENT, RECENT_DAYS, LEAST = 50, 14, 20
BASELINE, OWN_BASELINE_FROM = 500, 200
# Both must be passed: a busy station shows every small change, and a quiet one large ones by chance.
P_BELOW, SCORE_DISTANCE, DECLINE_DISTANCE = 0.001, 0.3, 0.1
_MOST_STREAMS = 300


@dataclass(frozen=True)
class Drift:
    station: str
    signal: str
    recent: int
    recent_mean: float
    baseline: int
    baseline_mean: float | None = None
    own_baseline: bool = False
    distance: float | None = None
    """None until there are enough of both."""
    raised: bool = False


def drifts(observations: Observations, hashes: Mapping[str, str], now: float) -> list[Drift]:
    since = now - RECENT_DAYS * 86400
    found = (
        _drift(observations, stream, since) for stream in observations.streams(hashes, since)[:_MOST_STREAMS]
    )
    return sorted(found, key=lambda each: (not each.raised, each.station, each.signal))


def _drift(observations: Observations, stream: Stream, since: float) -> Drift:
    latest = observations.latest(stream, since, RECENT)
    recent, own = list(latest.values()), observations.first(stream, min(latest), BASELINE)
    # An intensive care unit differs from the rest of a site for good, so it is held against its own past.
    has_own = len(own) >= OWN_BASELINE_FROM
    baseline = list((own if has_own else observations.first_of_site(stream, min(latest), BASELINE)).values())
    about = stream.station, stream.signal, len(recent), fmean(recent), len(baseline)
    if min(len(recent), len(baseline)) < LEAST:
        return Drift(*about)
    from scipy import stats  # slow to import

    if stream.signal.startswith(DECLINED):
        distance, least = abs(fmean(recent) - fmean(baseline)), DECLINE_DISTANCE
        p = stats.fisher_exact([[each.count(1), each.count(0)] for each in (recent, baseline)]).pvalue
    else:
        test = stats.ks_2samp(recent, baseline)
        distance, least, p = float(test.statistic), SCORE_DISTANCE, test.pvalue
    return Drift(*about, fmean(baseline), has_own, distance, bool(p < P_BELOW and distance >= least))
