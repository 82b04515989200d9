"""Whether a table's last week can stand for its whole history, which takes twice as long to replay.

A week has each weekday once, and the days before it train the model, as they would a deployed one.
"""

from collections.abc import Sequence

import numpy as np

from dynatide.advisor.comparison import Scenario
from dynatide.config.peaks import declared, not_weekly
from dynatide.config.settings import Policy
from dynatide.dynamodb.capacity import UNIT_HOUR_DOLLARS, WEEK
from dynatide.dynamodb.history import Floats
from dynatide.policy.forecast.series import shifted, trailing_mean
from dynatide.sim.measure import WARM_UP, WARM_UP_WITH_HISTORY
from dynatide.sim.trace import Trace

_MEAN_TOLERANCE = 0.05
_PEAK_TOLERANCE = 1.25
_JUMP, _JUMP_MINUTES = 2, 20  # demand past this multiple of those minutes' mean risks throttling
_JUMPS_TOLERANCE = 1.5
_FEW_JUMPS = 0.0002  # of demand: if it were all throttled, that would hardly change a cost


def to_replay(parts: Sequence[tuple[Trace, Scenario]]) -> Sequence[tuple[Trace, Scenario]]:
    """A table and its GSIs, over the same minutes: their last week if it is typical of them all."""
    start = len(parts[0][0].demand) - WEEK - WARM_UP_WITH_HISTORY
    if start >= WARM_UP and all(_is_typical(trace, s.policy) for trace, s in parts):
        return [(trace.from_row(start), scenario) for trace, scenario in parts]
    return parts


def _is_typical(trace: Trace, policy: Policy) -> bool:
    """The last week is like the days before it in its cost, its peaks and its jumps."""
    demand, first = trace.demand, trace.first_minute
    if any(declared(not_weekly(policy.peaks), first, first + len(demand))):
        return False
    cost, jumps = demand @ UNIT_HOUR_DOLLARS, _jumps(demand) @ UNIT_HOUR_DOLLARS
    peaks = np.array([demand[:-WEEK].max(axis=0), demand[-WEEK:].max(axis=0)])
    fewer, more = sorted((jumps[:-WEEK].mean(), jumps[-WEEK:].mean()))
    return bool(
        abs(cost[-WEEK:].mean() - cost.mean()) <= _MEAN_TOLERANCE * cost.mean()
        and (peaks.max(axis=0) <= _PEAK_TOLERANCE * peaks.min(axis=0)).all()
        and more <= _JUMPS_TOLERANCE * fewer + _FEW_JUMPS * cost.mean()
    )


def _jumps(demand: Floats) -> Floats:
    before = np.column_stack([shifted(trailing_mean(side, _JUMP_MINUTES), -1) for side in demand.T])
    return np.maximum(demand - _JUMP * before, 0)
