"""The sentence that goes with each decision."""

from collections.abc import Sequence
from math import ceil

from dynatide.dynamodb.capacity import DAY, SIDES, WEEK, Capacity, in_words
from dynatide.dynamodb.partitions import PARTITION, partitions
from dynatide.policy import tuning
from dynatide.policy.decision import Reason
from dynatide.policy.decreases import DecreasePlan
from dynatide.policy.forecast.calendar import MONTH
from dynatide.policy.forecast.recurring import Occurrence
from dynatide.policy.side import Side
from dynatide.policy.situation import Situation

_HOLDS = {
    Reason.STEADY: "capacity fits the forecast",
    Reason.UPDATING: "an update is under way",
    Reason.LEARNING: "nothing is decreased until its history has been read",
    Reason.NO_DATA: "metrics are missing or stale, so nothing is decreased",
    Reason.POSSIBLE_OUTAGE: (
        "demand is far below normal for the hour and may come back, so nothing is decreased yet"
    ),
    Reason.RECENT_THROTTLES: "it was throttled in the last minutes, so nothing is decreased",
    Reason.BACKLOG: "buffered writes are waiting, so nothing is decreased",
    Reason.HOT_PARTITION: (
        "its throttling points to a hot key or key range, which neither more capacity nor "
        "on-demand would cure"
    ),
    Reason.MANUAL_RAISE: "somebody else set it, which is respected for now",
    Reason.SPLITTING: "the last raise may still be splitting partitions, so nothing is decreased",
    Reason.INDEX_BUILDING: "a GSI is being built, which takes writes that no metric shows",
    Reason.PACED_JOB: (
        "demand follows provisioned capacity, as an EMR or Glue job's does, so a decrease would "
        "only slow the job"
    ),
    Reason.AT_MAXIMUM: "it needs more than its configured maximum",
    Reason.AT_QUOTA: "it needs more than AWS's table or account quota leaves",
}
_PERIODS = {DAY: "at this time of day", WEEK: "a week apart", MONTH: "a month apart"}
_RAISES = {
    Reason.DECLARED_PEAK: "a declared peak is due",
    Reason.BOOST: "a boost asks for it",
    Reason.BELOW_MINIMUM: "it is under its minimum",
    Reason.OUTSIDE_CUT: "somebody else decreased it below what it needs",
    Reason.BACK_PRESSURE: "another part of the table is short, and holds back writes to this one",
    Reason.PACED_JOB: "demand seems to follow capacity, as an EMR or Glue job's does",
    Reason.FORECAST: "recent days needed this much at this hour",
}


def holding(at: Situation, reason: Reason, read: Side, write: Side) -> str:
    known = at.minute - max(read.demand.minute, write.demand.minute) <= tuning.USABLE_AGE_MINUTES
    demand = f" for a demand of {read.live:.0f} and {write.live:.0f}" if known else ""
    have = in_words(at.resource.capacity)
    return f"Keeping {have}{demand} ({_age(at, read, write)}): {_HOLDS[reason]}."


def raising(at: Situation, sides: Sequence[Side], higher: Capacity) -> tuple[Reason, str]:
    short = [side for side in sides if side.short]
    main = max(short, key=lambda side: side.need.target / side.have)
    reason = main.need.reason
    if reason is Reason.DEMAND and main.demand.throttling.short == main.demand.minute:
        reason = Reason.THROTTLED
    sentence = f"Raising {_moves(sides, higher)}: {_why(at, main, reason)} ({_age(at, *sides)})"
    if main.need.target > main.limit:
        sentence += f"; it wants {main.need.target:.0f}, but {main.limit} is its limit"
    before, after = at.partitions(), partitions(*higher)
    if after > before:
        sentence += f"; partitions split from about {before} to {after}, and never merge"
    return reason, sentence + "."


def lowering(at: Situation, sides: Sequence[Side], lower: Capacity, saving: float) -> str:
    read, write = sides
    return (
        f"Lowering {_moves(sides, lower)}, which saves ${24 * saving:.2f} a day: demand is "
        f"{read.live:.0f} read and {write.live:.0f} write units ({_age(at, read, write)})."
    )


def budget_spent(at: Situation, plan: DecreasePlan) -> str:
    allowed = _clock(plan.quota.next_at)
    return f"{_surplus(at, plan.capacity)}, but the next decrease is allowed at {allowed} UTC."


def saving_decrease(at: Situation, plan: DecreasePlan) -> str:
    left = plan.quota.left
    which = f"the {left} decreases left today" if left > 1 else "the next decrease"
    return f"{_surplus(at, plan.capacity)}, but {which} should save more later."


def blocked(at: Situation, lower: Capacity, why: str) -> str:
    return f"{why}, so nothing is decreased, though {_surplus(at, lower)}."


def hot_key(events: float) -> str:
    return (
        f"A key range is throttled {events:.0f} times a second. One partition serves"
        f" {PARTITION.read:,} read or {PARTITION.write:,} write units, and neither"
        " capacity nor billing mode changes that: spread the traffic over more keys."
    )


def failure(have: Capacity, error: Exception) -> str:
    return f"Keeping {in_words(have)}: deciding failed with {type(error).__name__}: {error}."


def _why(at: Situation, side: Side, reason: Reason) -> str:
    if reason is Reason.LEARNED_PEAK and side.need.occurrence:
        return _recurring(side.need.occurrence, side)
    if reason is Reason.THROTTLED and side.demand.served < tuning.SATURATED * side.demand.capacity:
        return f"it was throttled at only {side.demand.served:.0f} a second, so load may be uneven"
    if reason is Reason.THROTTLED:
        return f"it served {side.demand.served:.0f} of a demand of about {side.live:.0f} a second"
    if reason is Reason.BACKLOG:
        waiting, minutes = at.snapshot.backlog_units, at.policy.drain_minutes
        return f"{waiting:.0f} buffered write units are to clear within {minutes} minutes"
    return _RAISES.get(reason) or (
        f"demand is {side.live:.0f} a second with {side.demand.credit / side.have:.1f} minutes of "
        f"burst credit, and the forecast needs at least {side.need.least:.0f}"
    )


def _recurring(peak: Occurrence, side: Side) -> str:
    every = _PERIODS.get(peak.period) or f"every {peak.period} minutes"
    return (
        f"a peak of up to {peak.level:.0f} units, seen {peak.seen} times {every}, is expected "
        f"from {_clock(60 * peak.earliest)[:5]} UTC for about {peak.minutes} minutes"
    ) + ", and burst credit covers the rest" * (tuning.ROUGH_MARGIN * side.need.target < peak.level)


def _surplus(at: Situation, lower: Capacity) -> str:
    have = at.resource.capacity
    return f"{in_words(lower)} would do in place of {have.read} and {have.write}"


def _moves(sides: Sequence[Side], after: Capacity) -> str:
    return " and ".join(
        f"{name}s from {side.have} to {units}"
        for name, side, units in zip(SIDES, sides, after, strict=True)
        if units != side.have
    )


def _age(at: Situation, read: Side, write: Side) -> str:
    newest = max(read.demand.minute, write.demand.minute)
    return f"metrics {at.minute - 1 - newest} min old" if newest else "no metrics"


def _clock(seconds: float) -> str:
    whole = ceil(seconds)
    return f"{whole // 3600 % 24:02}:{whole // 60 % 60:02}:{whole % 60:02}"
