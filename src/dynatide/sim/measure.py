"""Judge a capacity timeline against the demand. Reads and writes are weighted by price."""

from typing import NamedTuple, Protocol

import numpy as np

from dynatide.dynamodb.capacity import DAY, UNIT_HOUR_DOLLARS
from dynatide.dynamodb.history import Floats
from dynatide.sim.conditions import MOST_BURST_SECONDS
from dynatide.sim.trace import Trace

# A deployed controller starts from CloudWatch's history, which a trace may not have.
WARM_UP = 3 * DAY
WARM_UP_WITH_HISTORY = DAY // 4  # to measure the lag, time some updates and spend some decreases

_WEIGHTS = np.array(UNIT_HOUR_DOLLARS)


class Timeline(Protocol):
    @property
    def capacity(self) -> Floats: ...
    @property
    def served(self) -> Floats: ...
    @property
    def decreases(self) -> list[int]: ...


class Score(NamedTuple):
    bill: float  # capacity paid for, over capacity asked for
    bill_at_hourly_peak: float
    throttled: float  # share of demand
    waste: float  # idle capacity and weighted throttling, over capacity asked for


def first_measured_row(trace: Trace) -> int:
    """Skip the warm-up, where that leaves at least a day."""
    if trace.history_minutes:
        return WARM_UP_WITH_HISTORY
    return WARM_UP if len(trace.demand) >= WARM_UP + DAY else 0


def throttled_share(trace: Trace, served: Floats, first_row: int) -> float:
    work = _work(trace, first_row)
    return _throttled(trace, served, first_row) / work if work else 0.0


def penalty(trace: Trace, timeline: Timeline, first_row: int, throttle_cost: float) -> float:
    """What a policy should minimise: capacity paid for, plus the price put on throttling."""
    paid = float(timeline.capacity[first_row:].sum(axis=0) @ _WEIGHTS)
    return paid + throttle_cost * _throttled(trace, timeline.served, first_row)


def least_penalty(trace: Trace, begun: Timeline, first_row: int, throttle_cost: float) -> float:
    """The least `penalty` with which a run that has got this far could end."""
    done = len(begun.served)
    so_far = penalty(
        Trace(trace.first_minute, trace.demand[:done]), begun, first_row, throttle_cost
    )
    # Each unit still to come is either paid for or throttled, unless burst credit covers it.
    credit = MOST_BURST_SECONDS / 60 * float(begun.capacity.max(axis=0) @ _WEIGHTS)
    to_come = _work(trace, done) - credit if done >= first_row else 0.0
    return so_far + min(1, throttle_cost) * max(0.0, to_come)


def hourly_peaks(trace: Trace, capacity: Floats, first_row: int) -> Floats:
    """Each whole clock hour's highest capacity: the most that AWS could bill."""
    rows = capacity[first_row + -(trace.first_minute + first_row) % 60 :]
    if len(rows) < 60:
        return np.asarray(capacity[first_row:].max(axis=0, keepdims=True))
    return np.asarray(rows[: len(rows) // 60 * 60].reshape(-1, 60, 2).max(axis=1))


def score(trace: Trace, timeline: Timeline, throttle_cost: float) -> Score:
    """There must be some demand after the warm-up."""
    work, rows = _work(trace, WARM_UP), len(trace.demand) - WARM_UP
    return Score(
        penalty(trace, timeline, WARM_UP, 0) / work,
        float(hourly_peaks(trace, timeline.capacity, WARM_UP).mean(axis=0) @ _WEIGHTS)
        * rows
        / work,
        throttled_share(trace, timeline.served, WARM_UP),
        penalty(trace, timeline, WARM_UP, throttle_cost) / work - 1,
    )


def _work(trace: Trace, first_row: int) -> float:
    return float(trace.demand[first_row:].sum(axis=0) @ _WEIGHTS)


def _throttled(trace: Trace, served: Floats, first_row: int) -> float:
    # Summed first, so that a buffered write which lands later is not counted as lost.
    short = (trace.demand[first_row:] - served[first_row:]).sum(axis=0)
    return float(np.where(short > 1e-6, short, 0) @ _WEIGHTS)
