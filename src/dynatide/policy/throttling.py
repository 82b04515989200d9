"""What a minute's throttle events mean: a shortage, a hot key, or nothing much.

The cause that AWS reports is believed. Where it reports none and the table is not saturated, one
small raise shows whether the cause is bursts inside the minute, or a hot key.
"""

from msgspec.structs import replace

from dynatide.policy import tuning
from dynatide.policy.metrics import Sample
from dynatide.policy.state import ThrottleProbe, Throttling

_NO_PROBE = ThrottleProbe()


def is_hot(key_range_events: float, served: float = 0.0) -> bool:
    """Whether this many key-range events a second show a hot key."""
    return key_range_events >= _stray(served)


def classify(
    before: Throttling, sample: Sample, capacity: int, has_credit: bool
) -> tuple[Throttling, float]:
    """The record with this minute in it, and the refused units that more capacity may cure."""
    minute, served, key_range = sample.minute, sample.served, sample.key_range or 0.0
    record = before if _probe_holds(before, minute, capacity) else replace(before, probe=_NO_PROBE)
    if is_hot(key_range, served):
        record = replace(record, last=minute, hot=minute)
    events = max(0.0, sample.throttles - key_range)
    refused = events * sample.request_units
    this = ThrottleProbe(minute, capacity, served, events)

    if sample.over_capacity or not this.unexplained:
        stray = min(tuning.STRAY_EVENTS, tuning.STRAY_SHARE_WITH_CREDIT * served)
        if refused > (stray if has_credit or this.unexplained else 0.0):
            return _short(record, minute, _more_telling(record.probe, this)), refused
    elif events >= _stray(served):
        probe = record.probe if record.probe.minute and not _relieved(record.probe, this) else this
        if capacity > probe.capacity and minute > record.last + 1 and record.short > record.hot:
            return replace(record, last=minute), 0.0  # one minute is too little for a verdict
        if capacity > probe.capacity or minute - probe.minute >= tuning.CALM_MINUTES:
            return replace(record, last=minute, hot=minute, probe=probe), 0.0  # a raise has failed
        return _short(record, minute, probe), refused
    return record, 0.0


def reported_late(record: Throttling, sample: Sample) -> Throttling:
    """Throttles for a settled minute no longer count as demand, but still forbid a decrease."""
    if sample.minute <= record.last or sample.throttles < _stray(sample.served):
        return record
    hot = sample.minute if is_hot(sample.key_range or 0.0, sample.served) else record.hot
    return replace(record, last=sample.minute, hot=hot)


def _short(record: Throttling, minute: int, probe: ThrottleProbe) -> Throttling:
    """Throttling that comes back soon after its headroom was given up keeps it for longer."""
    calm, hold = minute - record.last, record.headroom_minutes
    if calm > hold + tuning.RELAPSE_MINUTES:
        hold = tuning.HEADROOM_MINUTES
    elif calm > hold:
        hold = min(tuning.RELAPSE_GROWTH * hold, tuning.LONGEST_HEADROOM_MINUTES)
    return replace(record, last=minute, short=minute, probe=probe, headroom_minutes=hold)


def _more_telling(earlier: ThrottleProbe, this: ThrottleProbe) -> ThrottleProbe:
    """Throttling under capacity outranks a plain shortage, but for the minute in which one ends."""
    if earlier.unexplained:
        return this if this.unexplained else earlier
    return earlier if this.unexplained and this.minute == earlier.minute + 1 else this


def _probe_holds(record: Throttling, minute: int, capacity: int) -> bool:
    raised = tuning.PROBE_RAISE if minute - record.last > tuning.CALM_MINUTES else 1
    decreased = capacity < raised * record.probe.capacity and record.short > record.hot
    lasts = tuning.PROBE_MINUTES if record.probe.unexplained else tuning.CALM_MINUTES
    return not decreased and minute - record.last <= lasts


def _stray(served: float) -> float:
    return max(tuning.STRAY_EVENTS, tuning.STRAY_SHARE * served)


def _relieved(then: ThrottleProbe, now: ThrottleProbe) -> bool:
    """Whether a raise between these minutes eased the throttling, or got more served."""
    raised = now.capacity / then.capacity - 1
    gained = now.served > then.served * (1 + raised / 2)
    return raised > 0 and (now.events < tuning.RELIEVED_EVENTS * then.events or gained)
