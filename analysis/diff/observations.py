"""One side of a comparison: what each function cost in each profile."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from analysis.stacks import Stacks
from profiles.pprof.ragged import Array

_CELLS_IN_A_BLOCK = 1 << 21


class Observation(NamedTuple):
    """One profile. Most functions are absent from it, so it lists those that are there."""

    functions: Array
    costs: Array
    total: float
    instance: str

    @classmethod
    def of(cls, stacks: Stacks, labels: Mapping[str, str]) -> Self:
        leaves = stacks.frames.items[stacks.frames.bounds[:-1]]
        functions, places = np.unique(leaves, return_inverse=True)
        costs = np.bincount(places, weights=stacks.values)
        return cls(functions, costs, stacks.total, labels.get("instance", labels.get("zone", "")))


@dataclass(frozen=True)
class Side:
    totals: Array  # by profile
    instances: Array  # by profile, numbered from 0
    mean: Array  # by function
    presence: Array  # by function: the share of profiles that it is in

    # One entry for each function in each profile
    _profile: Array
    _function: Array
    _cost: Array

    @classmethod
    def of(cls, observations: Iterable[Observation], functions: int) -> Self:
        seen = [each for each in observations if each.total]  # an empty profile says nothing
        function = np.concatenate([np.empty(0, np.int32), *(each.functions for each in seen)])
        cost = np.concatenate([np.empty(0), *(each.costs for each in seen)])
        lengths = np.array([len(each.costs) for each in seen], int)
        return cls(
            totals=np.array([each.total for each in seen], float),
            instances=np.unique([each.instance for each in seen], return_inverse=True)[1],
            mean=np.bincount(function, cost, functions) / max(len(seen), 1),
            presence=np.bincount(function, minlength=functions) / max(len(seen), 1),
            _profile=np.arange(len(seen), dtype=np.int32).repeat(lengths),
            _function=function,
            _cost=cost,
        )

    def __len__(self) -> int:
        return len(self.totals)

    @cached_property
    def mean_total(self) -> float:
        return float(self.totals.mean()) if len(self) else 0.0

    @property
    def instance_count(self) -> int:
        return int(self.instances.max(initial=-1)) + 1

    def sum_of(self, functions: Array) -> Array:
        """By profile: what these functions cost together."""
        chosen = np.zeros(len(self.mean), bool)
        chosen[functions] = True
        return np.bincount(self._profile, self._cost * chosen[self._function], len(self))

    def tables(self) -> Iterator[Array]:
        """Costs by profile and function, a few functions at a time to bound the memory."""
        width = max(_CELLS_IN_A_BLOCK // len(self), 1)
        for first in range(0, max(len(self.mean), 1), width):
            table = np.zeros((len(self), min(width, len(self.mean) - first)))
            within = (self._function >= first) & (self._function < first + width)
            table[self._profile[within], self._function[within] - first] = self._cost[within]
            yield table
