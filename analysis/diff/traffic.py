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
_LARGE_PART = 0.1  # of the yardstick: a change in such a function bends it
_MOST_ROUNDS = 3


def has_yardstick(base: Side, head: Side) -> bool:
    """Not if the sides share no function, nor if there is only one, as in a stripped binary."""
    in_base, in_head = base.presence > 0, head.presence > 0
    return bool((in_base & in_head).any() and np.count_nonzero(in_base | in_head) > 1)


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

    # A few functions are a rough measure, and miss a large one that changed a little. Left in,
    # it would make all the others seem to have changed the other way.
    for _ in range(_MOST_ROUNDS):
        trusted = common[~suspects[common]]
        if len(trusted) <= max(len(common) / 2, 2):
            break
        estimate = Estimator(base, head, _all_but(suspects, base, head), unseen=0).each_function()
        large = trusted[estimate.base[trusted] >= _LARGE_PART * estimate.base[~suspects].sum()]
        evidence = abs(estimate.change[large]) / (estimate.margin(_SUSPECT)[large] + 1e-12)
        if evidence.max(initial=0) <= 1:
            break
        suspects[large[evidence.argmax()]] = True
    return Estimator(base, head, _all_but(suspects, base, head))


def _all_but(suspects: Array, base: Side, head: Side) -> tuple[Array, Array]:
    changed = np.flatnonzero(suspects)
    return base.totals - base.sum_of(changed), head.totals - head.sum_of(changed)


def _differ_from(functions: Array, base: Side, head: Side) -> Array:
    yardsticks = base.sum_of(functions), head.sum_of(functions)
    estimate = Estimator(base, head, yardsticks).each_function()
    differs: Array = abs(estimate.change) > estimate.margin(_SUSPECT)
    differs[functions] = False
    return differs
