"""How much capacity the forecast, a shortage, a peak or a backlog asks for."""

from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from dynatide.config.peaks import declared
from dynatide.dynamodb.capacity import DOCUMENTED_BURST_MINUTES
from dynatide.dynamodb.partitions import PARTITION
from dynatide.policy import tuning
from dynatide.policy.boosts import peak_reason
from dynatide.policy.decision import Reason
from dynatide.policy.forecast.predictor import Forecast, Outlook
from dynatide.policy.forecast.recurring import Occurrence
from dynatide.policy.indexes import BackPressure
from dynatide.policy.shortage import next_level
from dynatide.policy.situation import Situation
from dynatide.policy.state import DemandEstimate

_SHORTEST_GROWTH_SECONDS = 15.0  # a queue's depth is approximate, so a shorter span misleads
_LEAST, _TARGET, _KEEP = attrgetter("least"), attrgetter("target"), attrgetter("keep")


class Need(Struct, frozen=True, gc=False):
    least: float  # under this, raise
    target: float  # to this
    keep: float  # a decrease goes no lower than this
    reason: Reason
    occurrence: Occurrence | None = None  # the one behind a LEARNED_PEAK


def floor(units: float, reason: Reason) -> Need:
    return Need(units, units, units, reason)


def combined(needs: list[Need], have: int) -> Need:
    """The highest of each level, explained by the largest need that is not met."""
    least, highest, keep = max(map(_LEAST, needs)), max(needs, key=_TARGET), max(map(_KEEP, needs))
    main = max((n for n in needs if n.least > have), key=_TARGET) if least > have else highest
    return Need(least, highest.target, keep, main.reason, main.occurrence)


def for_forecast(forecast: Forecast, outlook: Outlook, demand: DemandEstimate) -> Need:
    """Cover the upper quantile, with what burst credit there is."""
    mean, high = outlook.mean, outlook.high
    spread = max(0.0, high - outlook.likely)
    credit = min(demand.credit, demand.burst * mean)
    if credit and forecast.burst:
        filled = min(1.0, credit / mean / forecast.burst)
        high += (outlook.high_with_burst / forecast.stretch - high) * filled
    trust = demand.burst / DOCUMENTED_BURST_MINUTES
    least = high - tuning.RAISE_PATIENCE * spread * (1 - trust)
    keep = high + tuning.DECREASE_MARGIN * spread * trust
    return Need(least, max(tuning.SMALLEST_RAISE * least, high), keep, Reason.DEMAND)


def for_throttling(
    at: Situation, side: int, demand: DemandEstimate, live: float, pressure: BackPressure
) -> list[Need]:
    """A shortage is met at once, however brief the forecast expects it to be."""
    throttling, probe, needs = demand.throttling, demand.throttling.probe, []
    if throttling.short == demand.minute:
        least, target = demand.shortage.demand, next_level(demand, at.resource.capacity[side])
        needs.append(Need(least, target, least, Reason.THROTTLED))
    if pressure.minute == demand.minute:
        least, target = pressure.least * demand.served, pressure.target * demand.served
        needs.append(Need(least, target, least, Reason.BACK_PRESSURE))
    if probe.unexplained and at.minute < throttling.last + throttling.headroom_minutes:
        # After throttling under capacity, stay clear of the utilisation at which it happened.
        share = live / probe.served if live < probe.served else 1.0
        keep = tuning.PROBE_HEADROOM * probe.capacity * share
        needs.append(Need(0.0, 0.0, keep, Reason.THROTTLED))
    return needs


def for_peaks(at: Situation, side: int, demand: DemandEstimate, forecast: Forecast) -> list[Need]:
    """Recurring and declared peaks that are near enough to act on.

    Any update blocks the next until it is done, so it has to allow for two update times ahead.
    """
    update = at.capacities.slow_update_minutes
    in_force = at.minute + update
    last_chance = in_force + at.intervals[side] - 1
    blind = at.lag + update + at.intervals[side] - 1
    without_split = at.partitions() * PARTITION[side]
    needs = []
    for peak in forecast.occurrences_near(at.minute):
        need = _for_occurrence(peak, demand, blind)
        starts = peak.earliest - tuning.SPLIT_MINUTES * (need.target > without_split)
        seen_whole = min(peak.end, peak.latest + peak.climb + blind + tuning.UNSETTLED_MINUTES)
        if starts <= last_chance + update and in_force < seen_whole:
            needs.append(need if starts <= last_chance else replace(need, least=0.0))
    if at.policy.peaks:
        lead = last_chance + update + tuning.MISSED_RUN_MINUTES
        units = declared(at.policy.peaks, at.minute, lead + tuning.SPLIT_MINUTES)[side]
        if units <= without_split:
            units = declared(at.policy.peaks, at.minute, lead)[side]
        last = lead + tuning.SPLIT_MINUTES
        needs.append(floor(units, peak_reason(at.policy, side, units, at.minute, last)))
    return needs


def _for_occurrence(peak: Occurrence, demand: DemandEstimate, blind_minutes: int) -> Need:
    """Cover its opening, less what most of the credit will."""
    minutes = blind_minutes + tuning.UNSETTLED_MINUTES
    units = peak.level - tuning.PEAK_CREDIT_SHARE * demand.credit / minutes
    keep = peak.level if peak.large else units
    return Need(units / tuning.ROUGH_MARGIN, units, keep, Reason.LEARNED_PEAK, peak)


def is_draining(at: Situation) -> bool:
    """While a backlog shrinks, and just after, the metrics count the drain as demand."""
    if at.snapshot.backlog_units:
        return _backlog_growth(at) < 0
    return at.run.now < at.state.backlog.last_seen + 60 * (at.lag + tuning.UNSETTLED_MINUTES)


def for_backlog(at: Situation, demand: DemandEstimate) -> list[Need]:
    """Writes arrive at the rate served plus the queue's growth, and the queue has to clear.

    A drain that lacks capacity soon shows in the metrics. Otherwise capacity is not the cure.
    """
    before, shows_after = at.state.backlog, 60 * (at.lag + tuning.UNSETTLED_MINUTES + 1)
    unseen = not before.units or at.run.now < before.first_seen + shows_after
    starved = demand.served >= tuning.SATURATED * demand.capacity or demand.short_lately(at.minute)
    if not (unseen or starved) or demand.hot_lately(at.minute):
        return []
    arriving = max(0.0, min(at.resource.capacity.write, demand.served) + _backlog_growth(at))
    clearing = at.snapshot.backlog_units / (60 * at.policy.drain_minutes)
    return [floor(arriving + clearing, Reason.BACKLOG)]


def _backlog_growth(at: Situation) -> float:
    before, seconds = at.state.backlog, at.snapshot.backlog_seconds
    if before.units:
        seconds = max(_SHORTEST_GROWTH_SECONDS, at.run.now - before.last_seen)
    return (at.snapshot.backlog_units - before.units) / seconds
