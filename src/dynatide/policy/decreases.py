"""Whether a decrease saves enough, whether the decrease quota allows it, and whether to wait."""

from msgspec import Struct

from dynatide.dynamodb.capacity import Capacity, hourly_dollars
from dynatide.dynamodb.decrease_quota import Budget, budget, spacing
from dynatide.policy import ramps, tuning
from dynatide.policy.decision import Reason
from dynatide.policy.decrease_timing import gain_from_decreasing_now
from dynatide.policy.demand import usual_level, window
from dynatide.policy.side import Side
from dynatide.policy.situation import Situation
from dynatide.policy.state import PostponedDecrease

_LASTING = (Reason.INDEX_BUILDING, Reason.HOT_PARTITION, Reason.PACED_JOB)  # no use waiting for


class DecreasePlan(Struct, frozen=True):
    capacity: Capacity
    saving: float  # dollars an hour
    above_maximum: bool
    quota: Budget
    now: bool = False  # this is the time to make it
    postponed: PostponedDecrease | None = None  # the quota allows it, but it saves more later


def plan_decrease(at: Situation, read: Side, write: Side) -> DecreasePlan | None:
    lower, bill = Capacity(read.lowest, write.lowest), hourly_dollars(read.have, write.have)
    saving = bill - hourly_dollars(*lower)
    over = read.have > max(read.lowest, read.bounds.max) or write.have > max(
        write.lowest, write.bounds.max
    )
    if not over and saving <= tuning.SMALLEST_DECREASE * bill:
        return None
    quota = decrease_quota(at)
    if at.model is None or quota.next_at > at.run.now + at.run.wait_seconds:
        return DecreasePlan(lower, saving, over, quota)
    if over:
        return DecreasePlan(lower, saving, over, quota, now=True)

    earlier = at.state.postponed
    if at.minute < earlier.until:
        return DecreasePlan(lower, saving, over, quota, postponed=earlier)
    if _will_soon_go_lower(read, write, saving) or _is_ramping(read) or _is_ramping(write):
        return DecreasePlan(lower, saving, over, quota, postponed=PostponedDecrease(at.minute))
    movable = {n: s.forecast for n, s in enumerate((read, write)) if s.blocker not in _LASTING}
    if gain_from_decreasing_now(at, movable, lower, quota.left) >= 0:
        return DecreasePlan(lower, saving, over, quota, now=True)
    hourly = spacing(at.policy.decreases)
    until = at.minute + (tuning.REPLAN_MINUTES if hourly else tuning.SCARCE_REPLAN_MINUTES)
    return DecreasePlan(lower, saving, over, quota, postponed=PostponedDecrease(until))


def _will_soon_go_lower(read: Side, write: Side, saving: float) -> bool:
    """The forecast takes some minutes to follow a drop in demand, and a decrease that is made
    meanwhile may have to stand for an hour."""
    further = hourly_dollars(_yet_to_fall(read), _yet_to_fall(write))
    return further * 60 > saving * tuning.LEVEL_MINUTES / 2


def _yet_to_fall(side: Side) -> float:
    if side.lowest == side.have or not side.demand.window:
        return 0.0
    lately = usual_level(window(side.demand))
    if side.live >= tuning.DROP_SHARE * lately:
        return 0.0
    return max(0, side.lowest - side.bounds.min) * (1 - side.live / lately)


def _is_ramping(side: Side) -> bool:
    """The forecast is as slow to follow a sharp rise, as when traffic returns from an outage."""
    if side.lowest == side.have or not side.demand.window:
        return False
    return ramps.gain(window(side.demand)) > 0


def decrease_quota(at: Situation) -> Budget:
    rule, refused_at = at.policy.decreases, at.state.decrease_refused_at
    spent, last = at.resource.decreases_today, at.resource.last_decrease
    if at.run.now < refused_at + tuning.REFUSED_DECREASE_SECONDS:
        spent, last = max(spent, rule.per_day), refused_at
    return budget(rule, spent, last, at.run.now)
