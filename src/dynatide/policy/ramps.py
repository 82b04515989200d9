"""Get ahead of demand that rises minute after minute.

The forecast trails such a ramp, and small raises that follow it spend the burst credit while each
holds up the next.
"""

from statistics import median

import numpy as np

from dynatide.policy import tuning
from dynatide.policy.decision import Reason
from dynatide.policy.demand import Window
from dynatide.policy.needs import Need
from dynatide.policy.state import DemandEstimate


def gain(recent: Window) -> float:
    """The units that demand gains each minute on a ramp, or 0 if it is not on one."""
    values = recent[-tuning.WINDOW_MINUTES // 2 :].tolist()
    for span in tuning.RAMP_SPANS:
        rise, before = values[-span:], max(values[:-span])
        if rise[-1] <= max(rise[0], tuning.RAMP_RATIO * before):
            continue
        units = median(np.diff(rise).tolist())  # not the mean, since a step gains only once
        jitter = abs(np.diff(recent[:-span])).mean()
        if units * (span - 1) > tuning.RAMP_JITTERS * jitter:
            return float(units)
    return 0.0


def for_ramp(demand: DemandEstimate, recent: Window) -> list[Need]:
    """The level that it leads to, once the credit could not carry that."""
    live = recent.item(-1)
    if demand.refused or live <= demand.capacity or not (units := gain(recent)):
        return []
    level = live + tuning.RAMP_MINUTES * units
    return [Need(level - demand.credit / tuning.RAMP_MINUTES, level, 0.0, Reason.DEMAND)]
