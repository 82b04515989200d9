"""Which tables are due, and which metrics they need.

Describing a table is free and its metrics are not. So most tables stop here, the others are judged
on consumption alone where that is enough, and causes are read only where there is throttling.
"""

import zlib
from collections.abc import Mapping

from msgspec import Struct

from dynatide.dynamodb.metrics import (
    CONSUMED,
    KEY_RANGE,
    PROVISIONED_LIMIT,
    REQUEST_UNITS,
    THROTTLES,
    Metric,
    Rates,
)
from dynatide.dynamodb.tables import Key, Resource
from dynatide.policy import tuning
from dynatide.policy.decision import Reason
from dynatide.policy.ownership import skip_reason
from dynatide.policy.snapshot import TableSnapshot
from dynatide.policy.state import ResourceState

Wanted = dict[Metric, int]  # the first minute to read of each
Metrics = Mapping[Metric, Rates | None]  # None: it was asked for, and did not come back whole


class Sample(Struct, frozen=True, gc=False):
    """One minute of one side. A minute with no datapoint has no sample: unknown is not zero."""

    minute: int
    served: float  # units per second
    throttles: float = 0.0  # events per second, from every cause
    key_range: float | None = None  # the part due to a partition's limit; None if not reported
    over_capacity: bool = False  # AWS names provisioned capacity as a cause
    request_units: float = 1.0  # the mean size of a request; read only where there are throttles


def due(snapshot: TableSnapshot, now: float) -> tuple[Resource, ...]:
    resources = snapshot.table.resources
    found = tuple(r for r in resources if _is_due(snapshot, r, now))
    if found and len(resources) > 1 and any(snapshot.state.of(r.key).throttled for r in resources):
        return resources  # they may be holding back each other's writes
    return resources if found and (snapshot.table.on_demand or snapshot.switches_billing) else found


def _is_due(snapshot: TableSnapshot, resource: Resource, now: float) -> bool:
    state = snapshot.state.of(resource.key)
    if snapshot.alarmed or state.alarmed:
        return True
    if snapshot.table.on_demand and now >= state.next_evaluation:
        return True
    if snapshot.paused and snapshot.state.billing.chosen_at:
        return True
    skip = snapshot.skip_reason(resource)
    if (skip is None or skip.allows_advice) and (
        now >= state.next_evaluation
        or state.retry
        or state.evaluated_at < state.ceiling_until <= now
        or snapshot.backlog_units
        or _was_resized(resource, state)
    ):
        return True
    return settings_checksum(snapshot, resource) != state.settings


def settings_checksum(snapshot: TableSnapshot, resource: Resource) -> int:
    """Of what is known without asking AWS who scales the table."""
    skip = skip_reason(snapshot.table, resource, frozenset(), snapshot.paused, True)
    checksum = snapshot.policy(resource).checksum
    return zlib.crc32(skip.reason.encode(), checksum) if skip else checksum


def needed(snapshot: TableSnapshot, now: float) -> Wanted:
    """What is needed whatever it turns out to show."""
    wanted: Wanted = {}
    for resource in snapshot.due:
        state, skip = snapshot.state.of(resource.key), snapshot.skip_reason(resource)
        alarmed = snapshot.alarmed or state.alarmed
        names: tuple[str, ...] = ()
        if skip is None or skip.allows_advice:
            # After somebody else's change the limit was not known, so use says nothing about it.
            suspect = state.throttled or is_late(state, now) or _was_resized(resource, state)
            names = (
                CONSUMED + THROTTLES if alarmed or suspect else _routine(snapshot, resource, now)
            )
        elif skip.reason is Reason.ON_DEMAND:
            names = (KEY_RANGE if alarmed else ()) + (CONSUMED if snapshot.switches_billing else ())
        wanted |= since_last_read(resource.key, names, state, now)
    return wanted


def _routine(snapshot: TableSnapshot, resource: Resource, now: float) -> tuple[str, ...]:
    """A side that costs little is read less often, unless something has changed."""
    state = snapshot.state.of(resource.key)
    changed = state.retry or settings_checksum(snapshot, resource) != state.settings
    if changed or snapshot.backlog_units or now < state.next_evaluation:
        return CONSUMED
    if snapshot.state.billing.waits:  # both sides show whether its load is over
        return CONSUMED
    return tuple(name for name, at in zip(CONSUMED, state.next_reading, strict=True) if now >= at)


def causes_needed(wanted: Wanted, metrics: Metrics) -> Wanted:
    """Why each side that these show to be throttled is so, and how large its requests are."""
    return {
        (key, causes[THROTTLES.index(name)]): first
        for (key, name), first in wanted.items()
        if name in THROTTLES and metrics[key, name]
        for causes in (KEY_RANGE, PROVISIONED_LIMIT, REQUEST_UNITS)
    }


def since_last_read(key: Key, names: tuple[str, ...], state: ResourceState, now: float) -> Wanted:
    """With some minutes over, since throttles may be published after the consumption is."""
    minute, (reads, writes) = int(now // 60), state.demand
    unread = min(reads.minute + 1, writes.minute + 1, minute - tuning.CALM_MINUTES)
    first = max(unread, minute - tuning.WINDOW_MINUTES)
    return {(key, name): first for name in names}


def is_late(state: ResourceState, now: float) -> bool:
    """Whether a run was missed."""
    return now >= state.next_evaluation + 60


def samples(metrics: Metrics, key: Key, side: int) -> list[Sample]:
    """Oldest first."""
    served = metrics.get((key, CONSUMED[side])) or {}
    if not (throttles := metrics.get((key, THROTTLES[side]))):
        return [Sample(minute, served[minute]) for minute in sorted(served)]
    key_range, over_capacity, sizes = (
        metrics.get((key, names[side])) or {}
        for names in (KEY_RANGE, PROVISIONED_LIMIT, REQUEST_UNITS)
    )
    return [
        Sample(
            m,
            served[m],
            throttles.get(m, 0),
            key_range.get(m),
            m in over_capacity,
            sizes.get(m) or 1,
        )
        for m in sorted(served)
    ]


def unreadable(metrics: Metrics, key: Key, names: tuple[str, ...]) -> bool:
    return any(metrics.get((key, name), ()) is None for name in names)


def throttles_ahead(metrics: Metrics, key: Key) -> bool:
    """Whether throttles were reported for a minute that has no consumption yet."""
    return any(
        (events := metrics.get((key, throttles))) and events.keys() - (metrics[key, consumed] or ())
        for consumed, throttles in zip(CONSUMED, THROTTLES, strict=True)
    )


def _was_resized(resource: Resource, state: ResourceState) -> bool:
    return resource.capacity != state.expected and not resource.updating
