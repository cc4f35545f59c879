"""What the benchmark compares, and the figure that each comparison should reach."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

MODELS = ("mlp", "wide", "cnn", "embed")
RATE, MEMORY, START = "examples_per_s", "peak_rss_mb", "startup_s"

Sample = dict[str, float]  # one run's figures
Rounds = dict[str, list[Sample]]  # by side, a sample for each round


@dataclass(frozen=True)
class Comparison:
    name: str
    ours: str  # sides, as sides.py names them
    others: tuple[str, ...]  # of which the fastest counts
    targets: Mapping[str, float]  # by workload
    figure: str = RATE
    at_most: bool = False  # whether the target is an upper limit

    @property
    def sides(self) -> tuple[str, ...]:
        return (self.ours, *self.others)

    def values(self, rounds: Rounds, side: str) -> list[float]:
        return [sample[self.figure] for sample in rounds[side]]

    def rival(self, rounds: Rounds) -> str:
        return max(self.others, key=lambda side: median(self.values(rounds, side)))

    def scores(self, rounds: Rounds) -> list[float]:
        """What is held against the target, for each round."""
        ours, theirs = self.values(rounds, self.ours), self.values(rounds, self.rival(rounds))
        if self.figure == START:
            return ours
        if self.figure == RATE and self.at_most:  # a ratio of times
            ours, theirs = theirs, ours
        return [a / b for a, b in zip(ours, theirs, strict=True)]

    def is_met(self, workload: str, rounds: Rounds) -> bool:
        score, target = median(self.scores(rounds)), self.targets[workload]
        return score <= target if self.at_most else score >= target


def by_model(*targets: float) -> dict[str, float]:
    return dict(zip(MODELS, targets, strict=True))


COMPARISONS = {
    c.name: c
    for c in (
        Comparison("server", "server", ("tf-server",), by_model(3.5, 3, 1.8, 2)),
        Comparison("ddp", "colocated", ("ddp",), by_model(2, 2.5, 1.4, 2.5)),
        Comparison("horovod", "colocated", ("horovod",), by_model(2, 2.5, 1.4, 2.5)),
        Comparison("single", "colocated", ("tf", "torch"), by_model(1.2, 1.2, 1.3, 1.3)),
        Comparison("tcp", "tcp", ("tf-server",), {"mlp": 2, "wide": 1.3}),
        Comparison("line", "line", ("tf",), {"linreg": 20}),
        Comparison("line-inline", "line", ("tf-inline",), {"linreg": 20}),
        Comparison("line-server", "line-server", ("tf-async",), {"linreg": 100}),
        Comparison("eight", "eight", ("colocated",), {"mlp": 3, "cnn": 1.5}, at_most=True),
        Comparison("start", "start", ("tf-server",), by_model(1, 1, 1, 1), START, at_most=True),
        Comparison(
            "memory", "server", ("tf-server",), by_model(0.25, 0.5, 0.25, 0.5), MEMORY, at_most=True
        ),
    )
}

# A section without a peer: our rates beside what the cores can do.
BOUNDS, BOUNDS_SIDES = "bounds", ("peak", "server", "colocated")


def sections_of(workload: str) -> dict[str, tuple[str, ...]]:
    """The sections that apply to a workload, each with the sides that it needs."""
    sections = {name: c.sides for name, c in COMPARISONS.items() if workload in c.targets}
    return {**sections, BOUNDS: BOUNDS_SIDES} if workload in MODELS else sections
