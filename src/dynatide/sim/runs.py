"""How every run over a trace starts, and what is kept of it, for Dynatide and the baselines."""

from typing import NamedTuple

import numpy as np

from dynatide.config.settings import Policy
from dynatide.dynamodb.capacity import TABLE_QUOTA, Capacity
from dynatide.dynamodb.history import Floats
from dynatide.sim.conditions import Conditions
from dynatide.sim.metrics import capacity_at
from dynatide.sim.table import HotKey, Resource, advance, first_capacity
from dynatide.sim.trace import Trace


class Run(NamedTuple):
    capacity: Floats  # zeros while on-demand
    served: Floats  # without refused work that came back, which was throttled all the same
    decreases: list[int]  # the rows at which one was asked for
    indexes: tuple[Run, ...] = ()


def start(
    trace: Trace,
    policy: Policy,
    conditions: Conditions,
    hot_key: HotKey | None = None,
    capacity: Capacity | None = None,
) -> Resource:
    """A table at the trace's first minute, in an account whose quota allows the rule's maximum."""
    table = Resource(capacity or first_capacity(trace, policy), conditions, trace.first_minute)
    table.workload, table.hot_key = trace, hot_key
    table.warm = Capacity(*map(max, table.warm, trace.warm))
    table.quota = Capacity(max(TABLE_QUOTA, policy.read.max), max(TABLE_QUOTA, policy.write.max))
    return table


def with_capacity(trace: Trace, capacity: Floats, conditions: Conditions) -> Run:
    """What a table would serve with these rows of capacity, however they came about."""
    rows = [0, *np.flatnonzero(np.diff(capacity, axis=0).any(axis=1)) + 1]
    levels = [Capacity(*level) for level in capacity[rows].astype(int).tolist()]
    table = start(trace, Policy(), conditions, capacity=levels[0])
    for level, end in zip(levels, [*rows[1:], len(capacity)], strict=True):
        table.set_capacity(level)
        advance((table,), 60 * (trace.first_minute + end))
    return record(table)


def record(table: Resource, *indexes: Resource) -> Run:
    first = table.first_minute
    served = np.column_stack(table.served)
    for side, late in enumerate(table.served_late):
        served[np.array([*late], int) - first, side] -= [*late.values()]
    if table.workload:  # adding up a minute's steps leaves errors that are not throttling
        demand = table.workload.demand[: len(served)]
        served = np.where(np.isclose(served, demand, rtol=1e-12, atol=0), demand, served)
    capacity = capacity_at(table, np.arange(first, table.minute))
    decreases = [minute - first for minute in table.decreases]
    return Run(capacity, served, decreases, tuple(map(record, indexes)))
