"""What CloudWatch shows of a modelled table or GSI, and when its alarms act."""

from array import array
from collections.abc import Mapping, Sequence
from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynatide.dynamodb.capacity import READ, WRITE
from dynatide.dynamodb.history import Floats
from dynatide.dynamodb.metrics import CONSUMED, PROVISIONED, THROTTLES
from dynatide.policy.alarm import THRESHOLD
from dynatide.sim.table import Resource

_PROVISIONED_PERIOD = 5  # minutes


class Points(NamedTuple):
    minutes: NDArray[np.int64]
    values: Floats


_NOTHING = Points(np.zeros(0, np.int64), np.zeros(0))


def published(resource: Resource, minute: int) -> int:
    """During `minute`, the first minute that has no datapoints yet."""
    return minute - resource.chance_at(minute).lag_minutes


def seen_by_alarms(resource: Resource, minute: int) -> int:
    """As `published`, for the datapoints that an alarm can have acted on."""
    return published(resource, minute - resource.conditions.alarm_delay_minutes)


def alarm_fires(
    resource: Resource, sides: Sequence[int] = (READ, WRITE), threshold: float = THRESHOLD
) -> bool:
    """Whether an alarm on a minute's throttle events has just gone into alarm.

    It acts only as its state changes, and so never while throttling goes on.
    """
    now = resource.minute
    return in_alarm(resource, now, sides, threshold) and not in_alarm(
        resource, now - 1, sides, threshold
    )


def in_alarm(
    resource: Resource, now: int, sides: Sequence[int], threshold: float = THRESHOLD
) -> bool:
    if not (series := [found for side in sides if (found := resource.events.get(THROTTLES[side]))]):
        return False
    newest = seen_by_alarms(resource, now) - 1
    for minute in range(newest, newest - resource.conditions.alarm_memory_minutes - 1, -1):
        if counts := [events[minute] for events in series if minute in events]:
            return max(counts) > threshold
    return False


def datapoints(
    resource: Resource, metric: str, first: int, end: int, statistic: str = "Sum", period: int = 1
) -> Points:
    """The published points from minute `first` up to `end`, each `period` minutes long."""
    if metric in PROVISIONED:
        minutes, sums = _provisioned(resource, PROVISIONED.index(metric), first, end)
    else:
        minutes, sums = _sums(resource, metric, first, end)
    if not len(minutes) or (statistic == "Sum" and period == 1):
        return Points(minutes, sums)

    # A sample is one request's units, one throttle event or one reading of the capacity.
    if metric in CONSUMED:
        samples = _requests(resource, CONSUMED.index(metric), Points(minutes, sums))
    else:
        samples = np.ones(len(sums)) if metric in PROVISIONED else sums
    periods, starts = np.unique(minutes - (minutes - first) % period, return_index=True)
    match statistic:
        case "Sum":
            return Points(periods, np.add.reduceat(sums, starts))
        case "SampleCount":
            return Points(periods, np.add.reduceat(samples, starts))
        case "Average":
            return Points(periods, np.add.reduceat(sums, starts) / np.add.reduceat(samples, starts))
        case "Maximum" | "Minimum":
            extreme = np.maximum if statistic == "Maximum" else np.minimum
            return Points(periods, extreme.reduceat(sums / samples, starts))
    raise NotImplementedError(f"the statistic {statistic} is not modelled")


def _sums(resource: Resource, metric: str, first: int, end: int) -> Points:
    newest = published(resource, resource.minute) - 1
    span = range(first, min(end, newest + 1))
    if metric in CONSUMED:
        points = _consumed(resource, CONSUMED.index(metric), span)
    else:
        points = _events(resource.events.get(metric, {}), span)
    share = resource.chance_at(newest).first_share
    if share != 1 and len(points.minutes) and points.minutes.item(-1) == newest:
        points.values[-1] *= share
    return points


def _consumed(resource: Resource, side: int, span: range) -> Points:
    start, stop = span.start - resource.first_minute, span.stop - resource.first_minute
    served = resource.served[side][max(0, start) : max(0, stop)]
    if start < 0 and resource.workload and (history := resource.workload.history) is not None:
        served = array("d", history[start : stop if stop < 0 else None, side].tobytes()) + served
    points = Points(np.arange(span.stop - len(served), span.stop), np.frombuffer(served) * 60.0)
    if isnan(sum(served)):
        known = ~np.isnan(points.values)
        return Points(points.minutes[known], points.values[known])
    return points


def _events(events: Mapping[int, float], span: range) -> Points:
    shorter, longer = (events, span) if len(events) < len(span) else (span, events)
    if not (found := sorted(minute for minute in shorter if minute in longer)):
        return _NOTHING
    return Points(np.array(found), np.array([events[minute] for minute in found], float))


def _requests(resource: Resource, side: int, sums: Points) -> Floats:
    # Under one event for each refused unit can only mean that a request is larger than a unit.
    conditions = resource.conditions
    size = conditions.units_per_request[side] / min(1, conditions.events_per_throttled_unit or 1)
    requests = sums.values / size
    if side == WRITE and resource.single_writes:
        for row, minute in enumerate(sums.minutes.tolist()):
            sizes = resource.single_writes.get(minute, ())
            requests[row] += len(sizes) - sum(sizes) / size
    return np.maximum(requests, 1)  # an idle table publishes a sample of zero


def _provisioned(resource: Resource, side: int, first: int, end: int) -> Points:
    first = max(first, resource.first_minute)
    end = min(end, resource.minute - _PROVISIONED_PERIOD)
    minutes = np.arange(first + -first % _PROVISIONED_PERIOD, end, _PROVISIONED_PERIOD)
    units = capacity_at(resource, minutes)[:, side]
    return Points(minutes[units > 0], units[units > 0])  # an on-demand table publishes none


def capacity_at(resource: Resource, minutes: NDArray[np.int64]) -> Floats:
    """A row for each minute: the capacity in force by its end, or zeros when on-demand."""
    starts, levels = zip(*resource.changes, strict=True)
    latest = np.searchsorted(starts, minutes, side="right") - 1
    return np.asarray(np.take(levels, np.maximum(latest, 0), axis=0), float)
