"""Run a baseline's control rule against the table model that Dynatide faces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dynatide.config.settings import Policy
from dynatide.dynamodb.capacity import DAY, READ, WRITE, Capacity
from dynatide.dynamodb.history import Floats
from dynatide.sim.conditions import Conditions
from dynatide.sim.metrics import seen_by_alarms
from dynatide.sim.runs import Run, record, start
from dynatide.sim.table import HotKey, Resource, advance
from dynatide.sim.trace import Trace

# Wanted capacity for one side, from: the row, the capacity in force, whether a decrease is allowed,
# and the rate served in every earlier minute. A rule must itself ignore what the lag still hides.
Rule = Callable[[int, int, bool, Sequence[float]], int]


@dataclass(frozen=True)
class Harness:
    trace: Trace
    policy: Policy
    conditions: Conditions
    hot_key: HotKey | None = None
    indexes: tuple[Harness, ...] = ()  # the table's GSIs, over the same minutes

    @cached_property
    def offered(self) -> Floats:
        """The demand that enough capacity would serve: all but a hot key's excess."""
        demand, key = self.trace.demand, self.hot_key
        if key is None:
            return demand
        return np.asarray(demand - np.vectorize(key.refused)(demand, (READ, WRITE)))

    @cached_property
    def seen_by_alarms(self) -> list[int]:
        """For each row, how many rows an alarm can have acted on."""
        table, first = self.table(), self.trace.first_minute
        rows = range(len(self.trace.demand))
        return [seen_by_alarms(table, first + row) - first for row in rows]

    def table(self, capacity: Capacity | None = None) -> Resource:
        return start(self.trace, self.policy, self.conditions, self.hot_key, capacity)

    def run(self, rules: Callable[[Harness], tuple[Rule, Rule]]) -> Run:
        """`rules` gives those for reads and for writes, for the table and for each GSI."""
        indexes = [(index.table(), *rules(index)) for index in self.indexes]
        *_, table = self.days(*rules(self), indexes=indexes)
        return record(table, *(index for index, _, _ in indexes))

    def days(
        self,
        read_rule: Rule,
        write_rule: Rule,
        table: Resource | None = None,
        indexes: Sequence[tuple[Resource, Rule, Rule]] = (),
    ) -> Iterator[Resource]:
        """The table after each day of a run, so that a hopeless one can be given up."""
        table, rows = table or self.table(), len(self.trace.demand)
        controlled = [(table, read_rule, write_rule), *indexes]
        parts = [part for part, _, _ in controlled]
        for first in range(0, rows, DAY):
            for row in range(first, min(rows, first + DAY)):
                now = 60 * table.minute
                for part, for_reads, for_writes in controlled:
                    if part.pending:
                        continue
                    (read, write), may_decrease = part.capacity, part.may_decrease(now)
                    wanted = (
                        for_reads(row, read, may_decrease, part.served[READ]),
                        for_writes(row, write, may_decrease, part.served[WRITE]),
                    )
                    if wanted != part.capacity and part.accepts(Capacity(*wanted), now):
                        part.start_update(Capacity(*wanted), now)
                advance(parts, now + 60)
            yield table

    def leave_alone(self, make: Callable[[Harness], Resource]) -> Run:
        parts = [make(part) for part in (self, *self.indexes)]
        advance(parts, 60 * (self.trace.first_minute + len(self.trace.demand)))
        return record(*parts)
