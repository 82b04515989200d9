"""The options that need no controller: a fixed capacity, and on-demand mode."""

import numpy as np

from dynatide.dynamodb.capacity import Capacity
from dynatide.sim.baselines.harness import Harness
from dynatide.sim.runs import Run
from dynatide.sim.table import GROWTH_MINUTES, ON_DEMAND, Resource


def static(harness: Harness, first_row: int) -> Run:
    """Fixed at the busiest minute from `first_row` on, within the rule's bounds."""

    def at_peak(part: Harness) -> Resource:
        peak = np.ceil(part.offered[first_row:].max(axis=0)).astype(int).tolist()
        sides = zip(peak, (part.policy.read, part.policy.write), strict=True)
        return part.table(Capacity(*(min(b.max, max(b.min, units)) for units, b in sides)))

    return harness.leave_alone(at_peak)


def on_demand(harness: Harness) -> Run:
    """The table is taken to have met the trace's history, and its first half hour, before."""

    def warmed(part: Harness) -> Resource:
        table = part.table(ON_DEMAND)
        table.warm_up(*part.offered[:GROWTH_MINUTES].max(axis=0).tolist())
        if part.trace.history is not None:
            table.warm_up(*part.trace.history.max(axis=0).tolist())
        return table

    return harness.leave_alone(warmed)
