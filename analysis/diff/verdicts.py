"""From estimates to verdicts."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from analysis.diff.estimates import Estimate
from profiles.pprof.ragged import Array

DEFAULT_THRESHOLD = 0.005
FEWEST_PROFILES = 5

# For a whole comparison. The promise is 5%; the rest is room for costs that are far from normal.
_FALSE_ALARMS = 0.04
# "Unchanged" needs an interval that rules out a change by this part of the function's cost.
_LARGE_CHANGE = 0.5


class Verdict(StrEnum):
    REGRESSION = "regression"
    IMPROVEMENT = "improvement"
    MOVED = "moved"
    INCONCLUSIVE = "inconclusive"
    UNCHANGED = "unchanged"


class Standard(NamedTuple):
    """What a change has to pass."""

    threshold: float
    chance: float

    @classmethod
    def for_all(cls, estimate: Estimate, threshold: float) -> "Standard":
        """Bonferroni's correction, over the functions that are large enough to be reported."""
        sizes = abs(estimate.base) + abs(estimate.head)
        tested = int(np.count_nonzero((sizes >= threshold) & (sizes > 0)))
        return cls(threshold, _FALSE_ALARMS / max(tested, 1))

    def is_met(self, estimate: Estimate) -> Array:
        size = abs(estimate.change)
        met: Array = (size > estimate.margin(self.chance) + 1e-12) & (size >= self.threshold)
        return met

    def can_tell(self, estimate: Estimate) -> bool:
        """False if there are so few samples that any function could have doubled unseen."""
        size = np.maximum(abs(estimate.base), abs(estimate.head))
        return bool((self.is_met(estimate) | (estimate.margin(self.chance) < size)).any())

    def verdicts(self, estimate: Estimate) -> list[Verdict]:
        met, change = self.is_met(estimate), estimate.change
        reach = abs(change) + estimate.margin(self.chance)
        bounded = reach <= np.maximum(self.threshold, _LARGE_CHANGE * abs(estimate.base))
        choices = list(Verdict)
        cases = {
            Verdict.REGRESSION: met & (change > 0),
            Verdict.IMPROVEMENT: met,
            Verdict.UNCHANGED: bounded,
        }
        places = np.select(
            list(cases.values()),
            list(map(choices.index, cases)),
            choices.index(Verdict.INCONCLUSIVE),
        )
        return [choices[place] for place in places.tolist()]
