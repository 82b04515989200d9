"""Weigh up one side of a table or GSI: all that asks for capacity, and what forbids a decrease."""

from itertools import pairwise
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from dynatide.config.settings import Bounds
from dynatide.dynamodb.capacity import DOCUMENTED_BURST_MINUTES, WRITE
from dynatide.policy import needs, people, tuning
from dynatide.policy.decision import Reason
from dynatide.policy.demand import window
from dynatide.policy.forecast.predictor import Forecast
from dynatide.policy.indexes import BackPressure
from dynatide.policy.needs import Need
from dynatide.policy.pacing import paced_job
from dynatide.policy.situation import Situation
from dynatide.policy.state import DemandEstimate, PacedJob
from dynatide.policy.traffic import for_traffic

_SILENCE = bytes(4 * tuning.WINDOW_MINUTES)
_COVERED = (1 << tuning.COVERAGE_MINUTES) - 1


class Side(Struct, frozen=True):
    have: int
    bounds: Bounds
    limit: int  # the maximum or the quota, whichever is lower
    live: float  # demand in the newest minutes
    need: Need
    lowest: int  # where a decrease could take it
    blocker: Reason | None  # why it may not be decreased
    demand: DemandEstimate
    forecast: Forecast
    quiet_since: int
    held_until: float
    enforces_maximum: bool
    paced_job: PacedJob | None

    @property
    def short(self) -> bool:
        """It needs more, and may have it."""
        return self.have < self.need.least and self.have < self.limit

    @property
    def raised(self) -> int:
        """Where a raise takes it, be that for its own sake or for the other side's."""
        return max(self.have, min(self.limit, ceil(self.need.target)))

    @property
    def capped(self) -> Reason | None:
        if not self.limit <= self.have < self.need.least:
            return None
        return Reason.AT_MAXIMUM if self.limit == self.bounds.max else Reason.AT_QUOTA


def assess_side(
    at: Situation,
    side: int,
    demand: DemandEstimate,
    forecast: Forecast,
    quota: int,
    pressure: BackPressure,
) -> Side:
    have, bounds = at.resource.capacity[side], at.bounds(side)
    held_until, enforced = people.held_until(at, side), people.enforces_maximum(at, side)
    held = at.managed and at.run.now < held_until
    taken_back = people.was_decreased(at, side)
    age = at.minute - 1 - demand.minute
    overdue = age - at.lag - (0 if demand.served else tuning.SPARSE_MINUTES - 1)
    wanted = [needs.floor(bounds.min, Reason.BELOW_MINIMUM)]
    live, quiet_since, job = 0.0, 0, None

    if age < tuning.USABLE_AGE_MINUTES and (forecast.mean or demand.window != _SILENCE):
        recent = window(demand)
        live, job = (
            recent.item(-1),
            None if taken_back else paced_job(at, side, demand, recent, forecast.busiest),
        )
        outdated = taken_back and held and people.predates_return(at, side, demand)
        if not outdated and not (side == WRITE and needs.is_draining(at)):
            wanted += for_traffic(at, side, demand, forecast, recent, pressure)
        if live < tuning.OUTAGE_SHARE * forecast.lowest_normal(demand.minute):
            quiet_since = at.state.quiet_since[side] or at.minute
    if job:
        wanted.append(needs.floor(job.capacity, Reason.PACED_JOB))
    if side == WRITE and at.snapshot.backlog_units:
        wanted += needs.for_backlog(at, demand)
    if overdue > tuning.OVERDUE_FOR_FORECAST and forecast.mean:
        ahead = 2 * at.update + at.intervals[side] + tuning.USABLE_AGE_MINUTES
        wanted.append(needs.floor(forecast.usual(at.minute, at.minute + ahead), Reason.FORECAST))
    if forecast.occurrences or at.policy.peaks:
        wanted += needs.for_peaks(at, side, demand, forecast)
    need = needs.combined(wanted, have)
    if taken_back:
        knows_demand = age < tuning.USABLE_AGE_MINUTES or forecast.mean > 0 or held
        need = people.repair(at, side, need, live, knows_demand)

    chosen = at.capacities.outside[side].after
    if held and 0 < chosen < have:  # we have raised it since, and only their part is held
        held, need = False, replace(need, keep=max(need.keep, chosen))
    blocker = Reason.MANUAL_RAISE if held else _blocker(at, side, demand, overdue, quiet_since)
    paced = job and have <= job.capacity
    blocker = blocker or pressure.blocker or (Reason.PACED_JOB if paced else None)
    lowest = (
        have
        if blocker or _has_just_left_on_demand(at)
        else min(have, ceil(_keep(need, live, bounds, demand, forecast)))
    )
    return Side(
        have=have,
        bounds=bounds,
        limit=min(bounds.max, quota),
        live=live,
        need=need,
        lowest=min(lowest, bounds.max) if enforced else lowest,
        blocker=blocker,
        demand=demand,
        forecast=forecast,
        quiet_since=quiet_since,
        held_until=held_until,
        enforces_maximum=enforced,
        paced_job=job,
    )


def unread_side(at: Situation, side: int, forecast: Forecast, quota: int) -> Side:
    """One whose metrics are not due, and which is left as it is."""
    state, have, bounds = at.state, at.resource.capacity[side], at.bounds(side)
    return Side(
        have=have,
        bounds=bounds,
        limit=min(bounds.max, quota),
        live=state.used[side],
        need=needs.floor(bounds.min, Reason.BELOW_MINIMUM),
        lowest=have,
        blocker=None,
        demand=state.demand[side],
        forecast=forecast,
        quiet_since=state.quiet_since[side],
        held_until=state.held_until[side],
        enforces_maximum=state.enforces_maximum[side],
        paced_job=state.paced_jobs[side],
    )


def _keep(
    need: Need, live: float, bounds: Bounds, demand: DemandEstimate, forecast: Forecast
) -> float:
    """Above the maximum there is no way back up, so while demand is there, the last day's peak
    keeps its headroom."""
    keep = max(live, min(bounds.max, max(need.keep, bounds.reserved)))
    if demand.capacity > bounds.max and window(demand).max() > bounds.max:
        keep = max(keep, tuning.SAFE_HEADROOM * max(forecast.recent_peak, *demand.peaks))
        if keep > (1 - tuning.WORTH_MENTIONING) * demand.capacity:
            return max(keep, demand.capacity)
    return keep


def _has_just_left_on_demand(at: Situation) -> bool:
    """It comes with no burst credit, so its headroom stays until that has filled the bucket."""
    return any(
        not any(before.capacity) and at.minute < after.minute + DOCUMENTED_BURST_MINUTES
        for before, after in pairwise(at.capacities.latest)
    )


def _blocker(
    at: Situation, side: int, demand: DemandEstimate, overdue: int, quiet_since: int
) -> Reason | None:
    if demand.hot_lately(at.minute):
        return Reason.HOT_PARTITION
    known = (demand.known & _COVERED).bit_count()
    if overdue > tuning.OVERDUE_FOR_DECREASE or known < tuning.COVERAGE_NEEDED:
        return Reason.NO_DATA
    if at.minute < at.capacities.split_at[side] + tuning.SPLIT_MINUTES + 2 * at.update:
        return Reason.SPLITTING
    if at.minute < quiet_since + tuning.OUTAGE_MINUTES:
        return Reason.POSSIBLE_OUTAGE
    return None
