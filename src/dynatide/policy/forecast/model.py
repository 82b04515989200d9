"""What has been learned from a table's history, and when to learn again."""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from dynatide.config.settings import Policy
from dynatide.dynamodb.capacity import DAY, DOCUMENTED_BURST_MINUTES, Capacity
from dynatide.dynamodb.decrease_quota import spacing
from dynatide.dynamodb.history import Floats, History
from dynatide.policy import tuning
from dynatide.policy.billing.costs import NO_DEMAND, ModeCosts, estimate_costs
from dynatide.policy.cadence import side_interval
from dynatide.policy.forecast.calendar import find_calendar_peaks, rare_steps
from dynatide.policy.forecast.predictor import Forecast
from dynatide.policy.forecast.recurring import Step, find_steps
from dynatide.policy.forecast.series import fill_gaps
from dynatide.policy.forecast.training import Goal, train, untrained
from dynatide.policy.state import DemandEstimate, ResourceState


class RareSteps(Struct, frozen=True):
    """The large steps that may turn out to be weekly or monthly, for reads and for writes."""

    since: int  # the first minute that they cover
    sides: tuple[tuple[Step, ...], tuple[Step, ...]] = ((), ())

    @classmethod
    def of(cls, history: History) -> RareSteps:
        read, write = (
            _rare(fill_gaps(served), history.first_minute) for served in history.served.T
        )
        return cls(history.first_minute, (read, write))


@dataclass(frozen=True, eq=False)
class Model:
    learned_at: float
    stale_at: float
    intervals: tuple[int, int]  # minutes between readings that each forecast allows for
    update_minutes: int  # and the update time
    sides: tuple[Forecast, Forecast]
    rare_steps: RareSteps | None = None  # for the next model
    costs: ModeCosts | None = None  # only for a table that is on-demand, or may become so

    def next_peak(self, now: float) -> tuple[int, Capacity] | None:
        """The next recurring peak: its earliest start, and its size on each side."""
        coming = [
            next((peak for peak in side.occurrences if peak.earliest >= now / 60), None)
            for side in self.sides
        ]
        first = min(filter(None, coming), default=None)
        if first is None:
            return None
        sizes = (round(p.level) if p and p.earliest <= first.latest else 0 for p in coming)
        return first.earliest, Capacity(*sizes)

    def outdated(self, state: ResourceState, now: float) -> bool:
        """Whether it is old, or the table has since shown itself to be different."""
        if now < self.learned_at + 60 * tuning.SOONEST_TRAINING_MINUTES:
            return False
        if now >= self.stale_at or abs(state.capacities.update_minutes - self.update_minutes) > 1:
            return True
        sides = zip(self.sides, state.demand, strict=True)
        return any(self._misfits(forecast, demand, now) for forecast, demand in sides)

    def _misfits(self, forecast: Forecast, demand: DemandEstimate, now: float) -> bool:
        peak = max(demand.peaks)
        other_burst = forecast.busiest > 0 and abs(forecast.burst - demand.burst) > 1
        surprised = (
            tuning.CALM_MINUTES < now / 60 - demand.throttling.short < 60 * tuning.PEAK_HOURS
            and now >= self.learned_at + 60 * tuning.AFTER_A_SURPRISE_MINUTES
            and peak > tuning.OUTGROWN_RATIO * forecast.mean
        )
        outgrown = peak > tuning.OUTGROWN_RATIO * forecast.recent_peak + tuning.OUTGROWN_UNITS
        return other_burst or surprised or outgrown


def learn(
    history: History,
    state: ResourceState,
    policy: Policy,
    now: float,
    earlier: RareSteps | None = None,  # from the last model, or from before `history`
) -> Model:
    known = ~np.isnan(history.served)
    published = np.flatnonzero(known.any(axis=1))
    update = state.capacities.update_minutes
    if not len(published):
        return Model(
            now, now + 3600, (1, 1), update, (untrained(), untrained()), earlier, NO_DEMAND
        )
    rows = slice(published[0], published[-1] + 1)
    first_minute = history.first_minute + int(published[0])

    demands = []
    for side, estimate in enumerate(state.demand):
        # Throttles on a hot key are not demand that capacity could have met.
        hot = estimate.throttling.hot >= first_minute
        unmet = (
            0.0
            if hot
            else history.throttles[rows, side] * estimate.request_units / estimate.attempts
        )
        demands.append(fill_gaps(history.served[rows, side] + unmet))
    intervals = [side_interval(n, max(d.mean(), d[-DAY:].mean())) for n, d in enumerate(demands)]
    blind = state.lag_minutes + update

    earlier = earlier or RareSteps(first_minute)
    end = history.first_minute + int(rows.stop)
    remembered = range(max(earlier.since, end - tuning.REMEMBERED_DAYS * DAY), end)
    sides, steps, youngest = [], [], tuning.TRAINING_GROWTH * tuning.LATEST_TRAINING_MINUTES
    for side, (demand, estimate) in enumerate(zip(demands, state.demand, strict=True)):
        horizon = blind + update + intervals[side] + tuning.UNSETTLED_MINUTES
        goal, forecast = (
            Goal(blind, horizon, estimate.burst, _tail(policy, estimate.burst)),
            untrained(),
        )
        if demand.any():
            start = int(demand.astype(bool).argmax())
            start = start if start > DAY else 0  # days of silence before a launch teach nothing
            forecast = train(demand[start:], known[rows, side][start:], first_minute + start, goal)
            youngest = min(youngest, len(demand) - start)
        steps.append(_merged(earlier.sides[side], demand, first_minute, remembered))
        sides.append(_with_calendar_peaks(forecast, steps[-1], remembered, goal))
    lasts = min(youngest // tuning.TRAINING_GROWTH, len(published))
    stale_at = now + 60 * max(tuning.SOONEST_TRAINING_MINUTES, lasts)
    kept = RareSteps(remembered.start, (steps[0], steps[1]))
    costs = None
    if policy.billing == "auto" or not any(state.expected):
        costs = estimate_costs(np.column_stack(demands), first_minute, policy)
    return Model(
        now, stale_at, (intervals[0], intervals[1]), update, (sides[0], sides[1]), kept, costs
    )


def _rare(demand: Floats, first_minute: int) -> tuple[Step, ...]:
    return rare_steps(find_steps(demand, first_minute)) if demand.any() else ()


def _merged(
    earlier: tuple[Step, ...], demand: Floats, first_minute: int, remembered: range
) -> tuple[Step, ...]:
    """A step at the very start of `demand` cannot be seen there, so the earlier ones overlap it."""
    seam = first_minute + 60
    old = [step for step in earlier if remembered.start <= step.start < seam]
    new = [s for s in find_steps(demand, first_minute) if s.start >= seam]
    return rare_steps(old + new)


def _with_calendar_peaks(
    forecast: Forecast, steps: tuple[Step, ...], history: range, goal: Goal
) -> Forecast:
    until, known = history.stop + tuning.EXPECTED_DAYS * DAY, forecast.occurrences
    more = find_calendar_peaks(steps, history, until, goal.caution, known)
    return replace(forecast, occurrences=tuple(sorted((*known, *more))))


def _tail(policy: Policy, burst: float) -> float:
    """The accepted chance of needing more than the forecast: idle cost over throttle cost."""
    idle = 1 if spacing(policy.decreases) else tuning.SCARCE_DECREASE_COST
    prevented = 1 + tuning.BURST_LEVERAGE * (burst / DOCUMENTED_BURST_MINUTES) ** 2
    return min(tuning.WIDEST_TAIL, idle / (policy.throttle_cost * prevented))
