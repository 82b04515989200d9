"""Be ready for an unannounced jump in demand, and follow one in a single step when it comes.

Burst credit has to carry a jump until CloudWatch shows it and a raise comes into force. A full
bucket holds five minutes of capacity, so a doubling needs little more than a full bucket, unless
the table is evaluated seldom.
"""

from dynatide.dynamodb.capacity import DOCUMENTED_BURST_MINUTES
from dynatide.policy import tuning
from dynatide.policy.decision import Reason
from dynatide.policy.needs import Need
from dynatide.policy.situation import Situation
from dynatide.policy.state import DemandEstimate


def for_surge(
    at: Situation, side: int, demand: DemandEstimate, level: float, lately: float, live: float
) -> Need:
    """What absorbs a jump from the forecast `level`, and refills the bucket if it is too low for
    that. `lately` is the median of the last minutes."""
    full = demand.burst * level
    reserve = min(full, (at.policy.surge - 1) * level * _exposed_minutes(at, side))
    missing = max(0.0, reserve - demand.credit)
    least = _with_full_bucket(at, side, min(level, lately)) / tuning.SURGE_TOLERANCE
    target = tuning.SURGE_MARGIN * _with_full_bucket(at, side, level)
    if missing <= tuning.RESERVE_SLACK * full:
        return Need(least, target, target, Reason.DEMAND)
    # The forecast has been too low, so go by what has been seen.
    least = max(least, lately + missing / tuning.SLOWEST_REFILL_MINUTES)
    target = max(target, max(level, lately) + missing / tuning.REFILL_MINUTES)
    keep = live + (demand.burst * live - demand.credit) / tuning.REFILL_MINUTES
    return Need(least, target, max(target, keep), Reason.DEMAND)


def for_jump(at: Situation, side: int, demand: DemandEstimate, live: float) -> Need:
    """If live demand would spend the credit before a later raise could land, meet it now."""
    least = live - demand.credit / (_exposed_minutes(at, side) + tuning.JUMP_CAUTION_MINUTES)
    if least <= demand.capacity:
        return Need(0.0, 0.0, 0.0, Reason.DEMAND)
    target = tuning.ROUGH_MARGIN * max(live, _with_full_bucket(at, side, live))
    if demand.refused:  # then `live` is an estimate, with a margin of its own
        return Need(least, target, least, Reason.DEMAND)
    refill = (demand.burst * live - demand.credit) / tuning.JUMP_REFILL_MINUTES
    return Need(least, max(target, live + refill), least, Reason.DEMAND)


def _exposed_minutes(at: Situation, side: int) -> float:
    return at.usual_lag + at.intervals[side] + tuning.SURGE_UPDATE_MINUTES


def _with_full_bucket(at: Situation, side: int, level: float) -> float:
    minutes = _exposed_minutes(at, side)
    return at.policy.surge * level * minutes / (minutes + DOCUMENTED_BURST_MINUTES)
