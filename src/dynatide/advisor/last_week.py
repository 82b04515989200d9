"""Whether a table's last week can stand for its whole history, which takes twice as long to replay.

A week has each weekday once, and the days before it train the model, as they would a deployed one.
"""

from collections.abc import Sequence

import numpy as np

from dynatide.dynamodb.capacity import DAY, UNIT_HOUR_DOLLARS
from dynatide.dynamodb.history import Floats
from dynatide.policy.forecast.series import shifted, trailing_mean
from dynatide.sim.measure import WARM_UP, WARM_UP_WITH_HISTORY
from dynatide.sim.trace import Trace

WEEK = 7 * DAY
_MEAN_TOLERANCE = 0.05
_PEAK_TOLERANCE = 1.25
_JUMP, _JUMP_MINUTES = 2, 20  # demand past this multiple of those minutes' mean risks throttling
_JUMPS_TOLERANCE = 1.5
_FEW_JUMPS = 0.0002  # of demand: if it were all throttled, that would hardly change a cost


def to_replay(traces: Sequence[Trace]) -> Sequence[Trace]:
    """A table and its GSIs, over the same minutes: their last week if it is typical of them all."""
    start = len(traces[0].demand) - WEEK - WARM_UP_WITH_HISTORY
    if start >= WARM_UP and all(_last_week_is_typical(trace.demand) for trace in traces):
        return [trace.from_row(start) for trace in traces]
    return traces


def _last_week_is_typical(demand: Floats) -> bool:
    """It costs about as much as the rest, and was not spared any of the rest's peaks or jumps."""
    cost, jumps = demand @ UNIT_HOUR_DOLLARS, _jumps(demand) @ UNIT_HOUR_DOLLARS
    return bool(
        abs(cost[-WEEK:].mean() - cost.mean()) <= _MEAN_TOLERANCE * cost.mean()
        and (demand.max(axis=0) <= _PEAK_TOLERANCE * demand[-WEEK:].max(axis=0)).all()
        and jumps[:-WEEK].mean()
        <= _JUMPS_TOLERANCE * jumps[-WEEK:].mean() + _FEW_JUMPS * cost.mean()
    )


def _jumps(demand: Floats) -> Floats:
    before = np.column_stack([shifted(trailing_mean(side, _JUMP_MINUTES), -1) for side in demand.T])
    return np.maximum(demand - _JUMP * before, 0)
