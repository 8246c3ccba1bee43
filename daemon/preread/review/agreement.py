"""How often readers agree with a bundle, estimated for all of its results."""

from collections.abc import Sequence
from dataclasses import dataclass

from preread.ledger.reviews import Tally


@dataclass(frozen=True)
class Agreement:
    doubt: tuple[int, int]
    sample: tuple[int, int]
    """Agreed, and reviewed."""
    estimate: tuple[float, float, float] | None
    """With the bounds of its 95% interval."""


def agreement(tallies: Sequence[Tally], doubtful_share: float) -> Agreement:
    """Doubtful results are all reviewed and the rest only in a sample, so each kind counts by its share.

    Results that a reader picked out by hand count for nothing.
    """
    doubt, sample = (
        (sum(each.agreed for each in own), sum(each.count for each in own))
        for own in ([each for each in tallies if each.stratum == name] for name in ("doubt", "sample"))
    )
    strata = [
        (share, counts) for share, counts in ((doubtful_share, doubt), (1 - doubtful_share, sample)) if share
    ]
    if not all(count for _, (_, count) in strata):
        return Agreement(doubt, sample, None)
    value, low, high = (sum(share * _wilson(*counts)[part] for share, counts in strata) for part in range(3))
    return Agreement(doubt, sample, (value, low, high))


def _wilson(hits: int, count: int) -> tuple[float, float, float]:
    from scipy.stats import binomtest  # slow to import

    low, high = binomtest(hits, count).proportion_ci(method="wilson")
    return hits / count, low, high
