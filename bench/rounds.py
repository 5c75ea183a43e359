"""The rounds that compare.py saves, and their medians."""

from statistics import median
from typing import Any, NamedTuple

# "motet" is a result of motet bench and "limits" its limits. "peer_seconds" is the peer's time for the same work.
# "pair_seconds", in one case, is llama.cpp's time for a step of two sequences.
Round = dict[str, Any]


class Summary(NamedTuple):
    rate: float
    share: float
    peer_rate: float
    peer_share: float
    ratio: float
    least_ratio: float
    most_ratio: float


def summarise(rounds: list[Round], peer_time: str = "peer_seconds") -> Summary:
    """Ratios and shares are taken within a round, where the machine was at one speed, and only then their medians."""
    ratios = [r[peer_time] / r["motet"]["seconds"] for r in rounds]
    rates, shares = ([r["motet"][key] for r in rounds] for key in ("rate", "share"))

    def of_peer(figures: list[float]) -> float:
        return median(figure / ratio for figure, ratio in zip(figures, ratios, strict=True))

    return Summary(
        median(rates), median(shares), of_peer(rates), of_peer(shares), median(ratios), min(ratios), max(ratios)
    )
