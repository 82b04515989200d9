"""What a table or GSI served, refused and held in each minute, as CloudWatch recorded it."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynatide.dynamodb.capacity import DAY, Capacity
from dynatide.dynamodb.history import Floats
from dynatide.dynamodb.metrics import CONSUMED, PROVISIONED, THROTTLES, Rates

RETENTION_DAYS = {1: 15, 5: 63, 60: 455}  # for which CloudWatch keeps points of so many minutes
SAMPLE_MINUTES = 5  # DynamoDB publishes provisioned capacity this often
_GAP_MINUTES = 15  # for so long, a capacity that is not published is only late or lost


class Request(NamedTuple):
    """A change of capacity that Dynatide sent."""

    minute: int
    before: Capacity
    after: Capacity


class Activity(NamedTuple):
    """Arrays have a row a minute and two columns: reads, then writes."""

    first_minute: int
    step: int  # minutes to a datapoint, whose mean fills that many rows
    served: Floats  # units per second; NaN where unknown
    throttles: Floats  # events per second
    capacity: Floats  # zeros while on-demand; NaN where unknown

    @property
    def on_demand(self) -> NDArray[np.bool_]:
        return np.asarray(self.capacity[:, 0] == 0)

    def between(self, first: int, end: int) -> Activity:
        rows = slice(first - self.first_minute, end - self.first_minute)
        served, throttles, capacity = self.served[rows], self.throttles[rows], self.capacity[rows]
        return Activity(first, self.step, served, throttles, capacity)


def finest_step(minute: int, now: int) -> int:
    """The shortest period in which CloudWatch still has that minute, with an hour to spare."""
    kept = (step for step, days in RETENTION_DAYS.items() if minute >= now - days * DAY + 60)
    return next(kept, max(RETENTION_DAYS))


def from_metrics(
    points: Mapping[str, Rates], first: int, end: int, step: int, requests: Sequence[Request]
) -> Activity:
    """`points` holds each metric's sums, and for provisioned capacity its averages."""

    def columns(names: tuple[str, str], minutes: int) -> Floats:
        values = np.full((-(-(end - first) // minutes), 2), np.nan)
        for side, name in enumerate(names):
            rows = (np.fromiter(points[name], int) - first) // minutes
            values[rows, side] = np.fromiter(points[name].values(), float)
        return values.repeat(minutes, axis=0)[: end - first]

    served, throttles = (columns(names, step) / (60 * step) for names in (CONSUMED, THROTTLES))
    capacity = columns(PROVISIONED, max(step, SAMPLE_MINUTES))
    capacity[np.isnan(capacity).any(axis=1)] = np.nan
    if step <= SAMPLE_MINUTES:
        _place(capacity, first, requests)
    _bridge(capacity, np.isnan(capacity[:, 0]))
    # A table that serves and publishes no capacity is on-demand, unless it has only just begun.
    alive = ~np.isnan(served).all(axis=1)
    _bridge(capacity, np.isnan(capacity[:, 0]) & alive)
    capacity[np.isnan(capacity[:, 0]) & alive] = 0
    return Activity(first, step, served, np.nan_to_num(throttles), capacity)


def _place(capacity: Floats, first: int, requests: Sequence[Request]) -> None:
    """Move each change from the sample that first shows it to the minute after it was sent."""
    samples = capacity[::SAMPLE_MINUTES].copy()
    for (minute, before, after), later in zip_longest(requests, requests[1:]):
        if 0 < (row := minute + 1 - first) < len(capacity):
            following = -(-row // SAMPLE_MINUTES)
            if following >= len(samples) or np.isnan(samples[following, 0]):
                capacity[row : (following + 1) * SAMPLE_MINUTES] = after
            # A sample that shows no change means a slow update, unless it was undone in between.
            elif tuple(samples[following]) != before or (
                later and later.minute < first + following * SAMPLE_MINUTES
            ):
                capacity[row : following * SAMPLE_MINUTES] = after


def _bridge(capacity: Floats, gaps: NDArray[np.bool_]) -> None:
    """Fill each short gap from the row before it, or else the row after."""
    for start, end in np.flatnonzero(np.diff(gaps, prepend=False, append=False)).reshape(-1, 2):
        if end - start <= _GAP_MINUTES:
            sides = (row for row in (start - 1, end) if 0 <= row < len(capacity))
            known = (capacity[row] for row in sides if not np.isnan(capacity[row, 0]))
            capacity[start:end] = next(known, np.nan)
