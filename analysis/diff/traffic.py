"""Tells a change in traffic from a change in code.

Shares mislead when a large function gets faster, and absolute costs when traffic changes. But
traffic moves all functions alike, and a release only some. Those that moved alike are the
yardstick.
"""

import numpy as np

from analysis.diff.estimates import Estimator
from analysis.diff.observations import Side
from profiles.pprof.ragged import Array

_SUSPECT = 0.003  # the chance below which a function is kept out of the yardstick
_ENOUGH_THAT_HELD_STILL = 1 / 4


def at_equal_traffic(base: Side, head: Side) -> Estimator:
    common = np.flatnonzero(
        (np.minimum(base.presence, head.presence) >= 0.5) & (np.minimum(base.mean, head.mean) > 0)
    )
    if not len(common):
        return Estimator(base, head, (base.totals, head.totals))
    growth = np.log(head.mean[common] / base.mean[common])
    # "Traffic is as it was" casts the deciding vote among an even number.
    typical = np.median(growth if len(growth) % 2 else np.append(growth, 0))
    nearest = np.argsort(abs(growth - typical))[: max(len(common) // 3, 1)]
    suspects = _differ_from(common[nearest], base, head)

    # If many suspects cost just what they did, it is the others that changed, and not the traffic.
    held_still = common[suspects[common] & (abs(growth) < abs(growth - typical) / 4)]
    if len(held_still) >= _ENOUGH_THAT_HELD_STILL * len(common):
        suspects = _differ_from(held_still, base, head)

    changed = np.flatnonzero(suspects)
    return Estimator(
        base, head, (base.totals - base.sum_of(changed), head.totals - head.sum_of(changed))
    )


def _differ_from(functions: Array, base: Side, head: Side) -> Array:
    yardsticks = base.sum_of(functions), head.sum_of(functions)
    estimate = Estimator(base, head, yardsticks).each_function()
    differs: Array = abs(estimate.change) > estimate.margin(_SUSPECT)
    differs[functions] = False
    return differs
