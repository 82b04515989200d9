"""What the metrics say about a table or GSI: what each side needs, and whether a decrease pays."""

from collections.abc import Sequence

from msgspec import Struct

from dynatide.dynamodb.capacity import READ, WRITE
from dynatide.dynamodb.metrics import CONSUMED, THROTTLES
from dynatide.dynamodb.tables import Resource
from dynatide.policy import capacities, quota, tuning
from dynatide.policy.cadence import aligned, side_interval
from dynatide.policy.decision import Reason
from dynatide.policy.decreases import DecreasePlan, plan_decrease
from dynatide.policy.demand import Estimates, estimate
from dynatide.policy.forecast.model import Model
from dynatide.policy.forecast.training import untrained
from dynatide.policy.indexes import BackPressure, back_pressure
from dynatide.policy.metrics import Metrics, Sample, is_late, samples, throttles_ahead, unreadable
from dynatide.policy.side import Side, assess_side, unread_side
from dynatide.policy.situation import Situation
from dynatide.policy.snapshot import Run, TableSnapshot
from dynatide.policy.state import DemandEstimate, ResourceState

_UNTRAINED = (untrained(), untrained())


class Assessment(Struct, frozen=True):
    at: Situation
    read: Side
    write: Side
    settled: tuple[DemandEstimate, DemandEstimate]  # to keep
    alert: Reason | None  # trouble that we cannot cure, and that somebody should hear about
    trouble: Reason | None  # throttling or a backlog that forbids a decrease of either side
    decrease: DecreasePlan | None  # None if there is no saving worth one
    was_read: tuple[bool, bool]  # each side's consumption
    needs_more: bool  # it rests on some of the metrics, and that is not enough
    incomplete: bool  # CloudWatch held something back
    decrease_blocker: str
    newest_minute: int | None
    busy_at: float  # the newest minute in which it is known to have been used

    @property
    def short(self) -> bool:
        return not self.at.resource.updating and (self.read.short or self.write.short)


class _Observed(Struct, frozen=True):
    at: Situation
    samples: tuple[list[Sample], list[Sample]]
    reads: Estimates
    writes: Estimates


def assess(
    snapshot: TableSnapshot, resources: Sequence[Resource], metrics: Metrics, run: Run
) -> list[Assessment]:
    """These parts of one table, together, since they share their writes."""
    parts = [_observe(snapshot, resource, metrics, run) for resource in resources]
    pressure = back_pressure([(part.at, part.writes.current) for part in parts])
    return [_assess(part, pressure, metrics) for part in parts]


def _observe(snapshot: TableSnapshot, resource: Resource, metrics: Metrics, run: Run) -> _Observed:
    key, minute = resource.key, int(run.now // 60)
    state, model = snapshot.state.of(key), snapshot.models.get(key)
    history = capacities.observe(state.capacities, resource, run.now, is_late(state, run.now))
    seen = samples(metrics, key, READ), samples(metrics, key, WRITE)
    reads = estimate(state.demand[READ], seen[READ], history, READ)
    writes = estimate(state.demand[WRITE], seen[WRITE], history, WRITE)
    lag = _lag(state, reads, writes, minute)
    at = Situation(
        run=run,
        snapshot=snapshot,
        resource=resource,
        policy=snapshot.policy(resource),
        skip=snapshot.skip_reason(resource),
        model=model,
        state=state,
        capacities=history,
        minute=minute,
        lag=lag,
        usual_lag=_usual_lag(state, lag, run.now),
        update=history.update_minutes,
        intervals=_intervals(model, reads.current, writes.current),
    )
    return _Observed(at, seen, reads, writes)


def _assess(observed: _Observed, pressure: BackPressure, metrics: Metrics) -> Assessment:
    at, seen, reads, writes = observed.at, observed.samples, observed.reads, observed.writes
    snapshot, resource, state, run = at.snapshot, at.resource, at.state, at.run
    key, minute = resource.key, at.minute
    forecasts, most = at.model.sides if at.model else _UNTRAINED, quota.limit(resource, state, run)
    was_read = (key, CONSUMED[READ]) in metrics, (key, CONSUMED[WRITE]) in metrics

    def side(side: int, demand: DemandEstimate, pressure: BackPressure) -> Side:
        if was_read[side]:
            return assess_side(at, side, demand, forecasts[side], most[side], pressure)
        return unread_side(at, side, forecasts[side], most[side])

    read, write = side(READ, reads.current, BackPressure()), side(WRITE, writes.current, pressure)

    queued = snapshot.backlog_units > 0
    read_alert, write_alert = _alert(read, minute, False), _alert(write, minute, queued)
    trouble = _trouble(read, minute, False) or _trouble(write, minute, queued)
    busy = resource.updating or read.short or write.short or trouble
    decrease = None if busy or at.policy.mode == "assist" else plan_decrease(at, read, write)

    suspect = reads.looks_limited or writes.looks_limited or (decrease and decrease.now)
    missed_throttles = unreadable(metrics, key, THROTTLES)
    incomplete = missed_throttles or unreadable(metrics, key, CONSUMED)
    blocker = "CloudWatch did not return all its metrics" if incomplete else ""
    if throttles_ahead(metrics, key):
        blocker = "Throttles were reported for a minute that has no other metrics yet"
    last_used = (next((s.minute for s in reversed(side) if s.served), 0) for side in seen)
    return Assessment(
        at=at,
        read=read,
        write=write,
        # Without their throttles, those minutes would be remembered as calm.
        settled=state.demand if missed_throttles else (reads.settled, writes.settled),
        alert=read_alert or write_alert,
        trouble=trouble,
        decrease=decrease,
        was_read=was_read,
        needs_more=bool(suspect) and (key, THROTTLES[READ]) not in metrics,
        incomplete=incomplete,
        decrease_blocker=blocker or snapshot.decrease_blocker or run.decrease_blocker,
        newest_minute=max((side[-1].minute for side in seen if side), default=None),
        busy_at=max(state.busy_at, 60.0 * max(last_used)),
    )


def _intervals(
    model: Model | None, reads: DemandEstimate, writes: DemandEstimate
) -> tuple[int, int]:
    """As the model allows for, or sooner while the table is busier than it has been."""
    if model is None:
        return 1, 1
    return aligned(
        min(model.intervals[READ], side_interval(READ, reads.served)),
        min(model.intervals[WRITE], side_interval(WRITE, writes.served)),
    )


def _lag(state: ResourceState, reads: Estimates, writes: Estimates, minute: int) -> int:
    """A running median of the newest datapoint's age, taken while datapoints keep coming."""
    lag, (kept_reads, kept_writes) = state.lag_minutes, state.demand
    if reads.settled.minute == kept_reads.minute and writes.settled.minute == kept_writes.minute:
        return lag
    age = minute - 1 - max(reads.current.minute, writes.current.minute)
    return lag + (lag < min(age, tuning.LONGEST_LAG_MINUTES)) - (lag > age)


def _usual_lag(state: ResourceState, lag: int, now: float) -> float:
    if state.usual_lag is None:
        return lag
    weight = min(1.0, (now - state.evaluated_at) / (60 * tuning.LAG_MEMORY_MINUTES))
    return round(state.usual_lag + weight * (lag - state.usual_lag), 3)


def _alert(side: Side, minute: int, queued: bool) -> Reason | None:
    if side.demand.hot_lately(minute):
        return Reason.HOT_PARTITION
    if side.capped and (queued or side.demand.short_lately(minute)):
        return side.capped
    return Reason.PACED_JOB if side.paced_job and side.paced_job.confirmed else None


def _trouble(side: Side, minute: int, queued: bool) -> Reason | None:
    """A decrease of either side holds up the next raise, so none is made while one may be near.

    No raise is coming for a hot key, or for a side that is at or over its limit.
    """
    if side.capped or side.enforces_maximum or side.demand.hot_lately(minute):
        return None
    if queued:
        return Reason.BACKLOG
    return Reason.RECENT_THROTTLES if side.demand.throttled_lately(minute) else None
