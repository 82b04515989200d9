"""The result of an evaluation: the decisions for a table, its one change, and the state to keep."""

from collections.abc import Iterable, Mapping
from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from dynatide.dynamodb.capacity import READ, WRITE, Capacity
from dynatide.dynamodb.changes import Change, Lift, NewMinimum, Resize, TableChange
from dynatide.dynamodb.metrics import KEY_RANGE
from dynatide.dynamodb.tables import Key, Resource
from dynatide.policy import explain, tuning
from dynatide.policy.assessment import Assessment
from dynatide.policy.decision import Action, Decision, Reason
from dynatide.policy.metrics import Metrics, settings_checksum
from dynatide.policy.ownership import SkipReason
from dynatide.policy.resets import resets
from dynatide.policy.side import Side
from dynatide.policy.snapshot import TableSnapshot
from dynatide.policy.state import BacklogHistory, PostponedDecrease, ResourceState, TableState
from dynatide.policy.throttling import is_hot

_NOT_POSTPONED = PostponedDecrease()


class ResourceEvaluation(Struct, frozen=True):
    resource: Resource
    decision: Decision  # only advice, unless it `sends`
    state: ResourceState  # which does not yet know whether the change was sent
    skip: SkipReason | None = None
    sends: bool = False
    needs_training: bool = False  # its model is missing or stale
    assessment: Assessment | None = None  # None if it was skipped outright, or failed
    error: Exception | None = None
    minimums: Mapping[int, NewMinimum] | None = None  # by side: what it sends if it is assisted
    change: TableChange | None = None  # what it sends in place of a resize, with all that do

    @property
    def is_partial_hold(self) -> bool:
        """A hold for which one side was not read, and whose reason is therefore no news."""
        found, decision = self.assessment, self.decision
        quiet = decision.action is Action.HOLD and not (decision.alert or self.skip or self.sends)
        return bool(quiet and found and not all(found.was_read))


class Evaluation(Struct, frozen=True):
    snapshot: TableSnapshot
    resources: tuple[ResourceEvaluation, ...]  # those that were due

    @property
    def change(self) -> Change | None:
        return change_for(self.resources)

    def state(self, states: Mapping[Key, ResourceState]) -> TableState:
        """The table's state with these in it, and without any GSI that has gone."""
        kept, keys = self.snapshot.state, (r.key for r in self.snapshot.table.resources)
        return replace(kept, resources={k.index or "": states.get(k) or kept.of(k) for k in keys})


def change_for(results: Iterable[ResourceEvaluation]) -> Change | None:
    """All raises or all decreases, in one call."""
    sending = [result for result in results if result.sends]
    if change := next((result.change for result in sending if result.change), None):
        return change
    if minimums := {r.resource.key: r.minimums for r in sending if r.minimums}:
        return Lift(minimums)
    targets = {r.resource.key: r.decision.capacity for r in sending}
    return Resize(targets) if targets else None


def concluded(found: Assessment, decision: Decision) -> ResourceEvaluation:
    at, read, write = found.at, found.read, found.write
    resource, minute, now = at.resource, at.minute, at.run.now
    sends = at.managed and decision.action is not Action.HOLD
    throttled = [side for side in (read, write) if side.demand.throttled_lately(minute)]
    # An alarm that has fired does not fire again, so only a side at its limit can be left.
    watching = at.managed and any(not side.capped for side in throttled)
    busy = sends or resource.updating or at.snapshot.backlog_units or watching
    blocked = bool(found.decrease and found.decrease.now) and decision.action is Action.HOLD
    owner_unknown = at.skip is not None and at.skip.reason is Reason.ERROR
    blocked |= owner_unknown and decision.action is Action.RAISE
    next_reading = _next_reading(found, READ), _next_reading(found, WRITE)
    safe = Capacity(_safe(read), _safe(write))
    state = replace(
        at.state,
        demand=found.settled,
        capacities=at.capacities,
        lag_minutes=at.lag,
        usual_lag=at.usual_lag,
        throttled=bool(throttled),
        backlog=_backlog(at.state.backlog, at.snapshot.backlog_units, now),
        quiet_since=(read.quiet_since, write.quiet_since),
        used=(_used(found, READ), _used(found, WRITE)),
        busy_at=found.busy_at,
        expected=at.state.expected if resource.updating else resource.capacity,
        safe=safe,
        coming_peaks=_coming_peaks(read, write, safe, minute),
        postponed=(found.decrease and found.decrease.postponed) or _NOT_POSTPONED,
        resets=resets(at),
        paced_jobs=(read.paced_job, write.paced_job),
        held_until=(read.held_until, write.held_until),
        maximum=Capacity(read.bounds.max, write.bounds.max) if at.managed else at.state.maximum,
        enforces_maximum=(read.enforces_maximum, write.enforces_maximum),
        evaluated_at=now,
        next_evaluation=60.0 * (minute + 1) if busy else min(next_reading),
        next_reading=next_reading,
        retry=found.incomplete or blocked,
        alarmed=found.incomplete and (at.snapshot.alarmed or at.state.alarmed),
        settings=settings_checksum(at.snapshot, resource),
    )
    stale = at.model is None or at.model.outdated(state, now)
    return ResourceEvaluation(resource, decision, state, at.skip, sends, stale, found)


def skipped(
    snapshot: TableSnapshot, resource: Resource, skip: SkipReason, metrics: Metrics, now: float
) -> ResourceEvaluation:
    """It has no capacity to advise on, but a key can be too hot for it all the same."""
    decision = Decision(Action.SKIP, resource.capacity, skip.reason, skip.detail)
    rates = (metrics.get((resource.key, name)) or {} for name in KEY_RANGE)
    worst = max((rate for side in rates for rate in side.values()), default=0.0)
    if is_hot(worst):
        decision = decision._replace(alert=Reason.HOT_PARTITION, detail=explain.hot_key(worst))
    kept = snapshot.state.of(resource.key)
    state = replace(
        kept,
        expected=kept.expected if resource.updating else resource.capacity,
        evaluated_at=now,
        retry=True,
        alarmed=False,
        settings=settings_checksum(snapshot, resource),
    )
    return ResourceEvaluation(resource, decision, state, skip)


def failed(snapshot: TableSnapshot, resource: Resource, error: Exception) -> ResourceEvaluation:
    """Its state or its model may be the cause, so both are built again."""
    detail = explain.failure(resource.capacity, error)
    decision = Decision(Action.HOLD, resource.capacity, Reason.ERROR, detail)
    state = ResourceState(retry=True, logged=snapshot.state.of(resource.key).logged)
    return ResourceEvaluation(resource, decision, state, error=error)


def _next_reading(found: Assessment, side: int) -> float:
    at = found.at
    return (
        60.0 * (at.minute + at.intervals[side])
        if found.was_read[side]
        else at.state.next_reading[side]
    )


def _used(found: Assessment, side: int) -> float:
    served = (found.read, found.write)[side].demand.served
    return served if found.was_read[side] else found.at.state.used[side]


def _backlog(before: BacklogHistory, units: float, now: float) -> BacklogHistory:
    if units:
        return BacklogHistory(before.first_seen if before.units else now, now, units)
    return replace(before, units=0.0) if before.units else before


def _safe(side: Side) -> int:
    recent = tuning.SAFE_HEADROOM * max(side.forecast.recent_peak, side.live)
    return min(side.bounds.max, ceil(max(recent, side.need.target)))


def _coming_peaks(
    read: Side, write: Side, safe: Capacity, minute: int
) -> tuple[tuple[int, Capacity], ...]:
    """For the watchdog. It never decreases, so it needs only those that pass all earlier ones."""
    peaks = []
    for side, forecast in enumerate((read.forecast, write.forecast)):
        highest = float(safe[side])
        for peak in forecast.occurrences:
            if peak.level > highest and peak.end > minute:
                highest = tuning.SAFE_HEADROOM * peak.level
                units = Capacity(0, ceil(highest)) if side else Capacity(ceil(highest), 0)
                peaks.append((peak.earliest, units))
    return tuple(peaks)
