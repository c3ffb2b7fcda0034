"""How much each function's cost changed against a yardstick, and how sure that is.

The yardstick is an amount in each profile that grows with traffic: what the unchanged functions
cost. A function's level on one side is its summed cost over the summed yardstick.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from analysis.diff.observations import Side
from profiles.pprof.ragged import Array

# Bounds on the spread between machines that cannot be seen, as parts of a function's cost
_LEAST_UNSEEN, _MOST_UNSEEN = 0.025, 0.15
_WITNESSES = 20
_MEDIAN_STRAY = NormalDist().inv_cdf(0.75)  # of a normal variable from its mean, in sigmas
# A few instances say little about one function, but the other functions' spread is evidence too.
_BORROWED_DEGREES = 10
_TINY = 1e-150


class Estimate(NamedTuple):
    """By function, as parts of the base's total, with the head scaled to the base's traffic."""

    base: Array
    head: Array
    error: Array  # the standard error of the change
    degrees: Array  # of freedom

    @property
    def change(self) -> Array:
        change: Array = self.head - self.base
        return change

    def margin(self, chance: float) -> Array:
        """What noise alone passes, in either direction, with no more than that chance."""
        return self.error * t_quantile(chance, self.degrees)


class _Spread(NamedTuple):
    level: Array
    between_profiles: Array  # variances
    between_instances: Array


class Estimator:
    def __init__(
        self, base: Side, head: Side, yardsticks: tuple[Array, Array], unseen: float | None = None
    ) -> None:
        """`unseen` is the spread between the sides' machines; by default it is inferred."""
        self._yardsticks = yardsticks
        self.traffic = float(yardsticks[1].mean() / yardsticks[0].mean())
        unit = yardsticks[0].mean() / base.mean_total
        self._sides = [
            _Gauge(side, yardstick, unit)
            for side, yardstick in zip((base, head), yardsticks, strict=True)
        ]
        self._each_function = self._estimate(*(gauge.each_function for gauge in self._sides))
        if unseen is None:
            shows_instances = min(base.instance_count, head.instance_count) > 1
            unseen = 0 if shows_instances else _unseen_spread(self._each_function)
        self._unseen = unseen

    def narrowed_to(self, base: Side, head: Side) -> "Estimator":
        """For a part of the same profiles, which says too little of traffic and machines."""
        return Estimator(base, head, self._yardsticks, self._unseen)

    def each_function(self) -> Estimate:
        return self._with_unseen(self._each_function)

    def together(self, functions: Array) -> Estimate:
        """The same for several functions taken as one."""
        spreads = (each.spread(each.side.sum_of(functions)[:, np.newaxis]) for each in self._sides)
        return self._with_unseen(self._estimate(*spreads))

    def _estimate(self, base: _Spread, head: _Spread) -> Estimate:
        sides = list(zip(self._sides, (base, head), strict=True))
        parts = [part for gauge, spread in sides for part in gauge.variance_parts(spread)]
        variances, counts = map(np.array, zip(*parts, strict=True))
        variance = variances.sum(axis=0) + _TINY
        # Welch and Satterthwaite's degrees of freedom for a sum of variances
        degrees = 1 / np.maximum((1 / counts) @ (variances / variance) ** 2, 1 / counts.sum())

        # A rare function can be absent from a small side by luck, and then seems to have no spread.
        m, n = (len(gauge.side) for gauge in self._sides)
        pooled = ((m - 1) * base.between_profiles + (n - 1) * head.between_profiles) / (m + n - 2)
        variance = np.maximum(variance, pooled * (1 / m + 1 / n))
        # So can any function from a side that is nearly idle: fewer samples mean more spread.
        light, heavy, count = (head, base, n) if self.traffic < 1 else (base, head, m)
        by_luck = heavy.between_profiles * max(self.traffic, 1 / self.traffic) / count
        variance = np.maximum(variance, by_luck * (light.level < heavy.level / 2))
        return Estimate(base.level, head.level, np.sqrt(variance), degrees)

    def _with_unseen(self, estimate: Estimate) -> Estimate:
        return estimate._replace(error=np.hypot(estimate.error, self._unseen * estimate.base))


class _Gauge:
    """Measures levels and their spread on one side."""

    def __init__(self, side: Side, yardstick: Array, unit: float) -> None:
        self.side = side
        self._yardstick = yardstick
        self._unit = unit
        self._sizes = np.bincount(side.instances)
        blocks = map(self.spread, side.tables())
        self.each_function = _Spread(*map(np.concatenate, zip(*blocks, strict=True)))

        # The usual variance between instances, relative to a function's level squared
        common = (side.presence >= 0.5) & (self.each_function.level > 0)
        level, _, between = (column[common] for column in self.each_function)
        self._usual = max(float((between / level).sum() / (level.sum() + _TINY)), 0)

    def spread(self, costs: Array) -> _Spread:
        """`costs` has a row for each profile."""
        ratio = costs.sum(axis=0) / self._yardstick.sum()
        residuals = costs - np.outer(self._yardstick, ratio)
        residuals *= self._unit / self._yardstick.mean()
        squares = (residuals**2).sum(axis=0)
        variance = squares / (len(costs) - 1)
        return _Spread(ratio * self._unit, variance, self._between_instances(residuals, squares))

    def variance_parts(self, spread: _Spread) -> list[tuple[Array, int]]:
        """What makes a level uncertain, each part with its degrees of freedom."""
        profiles, instances = len(self.side), len(self._sizes)
        parts = [(spread.between_profiles / profiles, profiles - 1)]
        if 1 < instances < profiles:
            # More profiles of the same instances do not average this part away.
            degrees = instances - 1 + _BORROWED_DEGREES
            usual = self._usual * spread.level**2
            excess = (spread.between_instances - usual).clip(min=0) * (instances - 1) / degrees
            weight = ((self._sizes / profiles) ** 2).sum() - 1 / profiles
            parts.append(((usual + excess) * weight, degrees))
        return parts

    def _between_instances(self, residuals: Array, squares: Array) -> Array:
        """A one-way analysis of variance. By chance the result can be negative."""
        sizes, profiles, instances = self._sizes, len(residuals), len(self._sizes)
        if not 1 < instances < profiles:
            return np.zeros_like(squares)
        in_order = residuals[self.side.instances.argsort()]
        sums = np.add.reduceat(in_order, sizes.cumsum() - sizes)
        between = (sums**2 / sizes[:, np.newaxis]).sum(axis=0)
        within = (squares - between) / (profiles - instances)
        usual_size = (profiles - (sizes**2).sum() / profiles) / (instances - 1)
        variance: Array = (between / (instances - 1) - within) / usual_size
        return variance


def _unseen_spread(estimate: Estimate) -> float:
    """How far the sides' machines differ, for sides that do not show it by having several.

    Most functions do not change, so it shows in how far the large ones stray beyond their errors.
    """
    sizes = np.minimum(estimate.base, estimate.head)
    large = np.argsort(-sizes)[: min(_WITNESSES, int(np.count_nonzero(sizes > 0)))]
    if len(large) < _WITNESSES / 2:
        return _LEAST_UNSEEN
    excess = (estimate.change[large] / _MEDIAN_STRAY) ** 2 - estimate.error[large] ** 2
    variance = float(np.median(excess / estimate.base[large] ** 2))
    return float(np.sqrt(np.clip(variance, _LEAST_UNSEEN**2, _MOST_UNSEEN**2)))


def t_quantile(chance: float, degrees: Array) -> Array:
    """The two-sided critical value of Student's t, by Wallace's bound, which errs upward."""
    z = NormalDist().inv_cdf(1 - chance / 2)
    quantile: Array = np.sqrt(degrees * np.expm1(z**2 / (degrees - 0.5)))
    return quantile
