"""Run the controller's own policy, through `Scaler`, over a trace on the table model."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dynatide.config.settings import Config, Policy, Rule
from dynatide.dynamodb.capacity import DAY, WRITE, Capacity
from dynatide.dynamodb.decrease_quota import DecreaseRule
from dynatide.dynamodb.history import Floats
from dynatide.dynamodb.tables import Key
from dynatide.policy.decision import Action, Decision
from dynatide.policy.forecast.recurring import Occurrence
from dynatide.policy.scaler import Scaler
from dynatide.sim.backlog import Backlog, BufferStats
from dynatide.sim.runs import record, start
from dynatide.sim.service import TABLE, Service
from dynatide.sim.table import Conditions, HotKey
from dynatide.sim.trace import Trace

_OLDER_HISTORY = 2  # metrics that a deployed controller reads for its first model


class Usage(NamedTuple):
    """What the controller did that AWS charges for."""

    looks: int  # evaluations; this and `learns` keep the names that they have in JSON
    metrics_read: int  # by evaluations and by training
    learns: int


class Expected(NamedTuple):
    """The recurring peaks that a model expected, from the row at which it was first used."""

    row: int
    lead: int  # minutes by which a raise had to come before one
    sides: list[tuple[Occurrence, ...]]


@dataclass(frozen=True)
class Replay:
    capacity: Floats
    served: Floats
    decisions: list[tuple[int, Decision]]  # every change, and each hold with a new reason
    decreases: list[int]  # the rows at which one was asked for
    usage: Usage
    buffer: BufferStats | None
    indexes: tuple[Replay, ...] = ()
    expected: Sequence[Expected] = ()


class Index(NamedTuple):
    """A GSI to replay with its table, over the same minutes."""

    trace: Trace
    policy: Policy
    units_per_request: tuple[float, float] = (1, 1)


class _Controller:
    """Steps the scaler, and keeps a record of what it did."""

    def __init__(self, service: Service, policies: Mapping[str | None, Policy]) -> None:
        """`policies` has the table's under None, and each GSI's under its name."""
        quota = service.table.conditions.decrease_rule
        managed = {
            name: replace(policy, mode="manage", decreases=_within(policy.decreases, quota))
            for name, policy in policies.items()
        }
        rule = Rule(TABLE, managed[None], tuple((n, p) for n, p in managed.items() if n))
        # Quotas never bind before the rule's own maximums do.
        maximums = np.array([(policy.read.max, policy.write.max) for policy in policies.values()])
        quotas = Capacity(*maximums.max(axis=0).tolist()), Capacity(*maximums.sum(axis=0).tolist())
        steps = {key: r.workload.rare_steps for key, r in service.parts.items() if r.workload}
        self.service, self.scaler = service, Scaler(Config((rule,), *quotas), rare_steps=steps)
        self.evaluations: Counter[str | None] = Counter()
        self.trainings: Counter[str | None] = Counter()
        self.decisions: dict[str | None, list[tuple[int, Decision]]] = defaultdict(list)
        self.expected: dict[str | None, dict[float, Expected]] = defaultdict(dict)  # by model

    def step(self, backlog: float) -> None:
        service = self.service
        table, alarm = service.parsed(), service.alarm_fires()
        request = self.scaler.step_parsed(service.now, table, service.metrics, alarm, backlog)
        if self.scaler.evaluation is None:
            return
        for result in self.scaler.evaluation.resources:
            name = result.resource.key.index
            self.evaluations[name] += 1
            self.trainings[name] += result.needs_training
            at = result.assessment and result.assessment.at
            if at and at.model and at.model.learned_at not in self.expected[name]:
                sides = [side.occurrences for side in at.model.sides]
                expected = Expected(service.row, at.update + at.interval, sides)
                self.expected[name][at.model.learned_at] = expected
            earlier = self.decisions[name]
            if result.is_partial_hold and earlier and earlier[-1][1].action is Action.HOLD:
                continue
            if result.sends or not earlier or earlier[-1][1].reason != result.decision.reason:
                earlier.append((service.row, result.decision))
        if request:
            service.update(request)

    def result(self, key: Key) -> Replay:
        run, name = record(self.service.parts[key]), key.index
        metrics_read = self.service.metrics_read[name] + _OLDER_HISTORY
        usage = Usage(self.evaluations[name], metrics_read, self.trainings[name])
        decisions, expected = self.decisions[name], list(self.expected[name].values())
        return Replay(run.capacity, run.served, decisions, run.decreases, usage, None, (), expected)


def _within(own: DecreaseRule, quota: DecreaseRule) -> DecreaseRule:
    """The policy is told the service's rule, unless its own is stricter."""
    per_day, waits = (
        min(own.per_day, quota.per_day),
        (own.then_every_minutes, quota.then_every_minutes),
    )
    wait = max(filter(None, waits)) if all(waits) else None
    return DecreaseRule(per_day, wait, min(own.reserve, per_day))


def replay(
    trace: Trace,
    policy: Policy,
    conditions: Conditions,
    *,
    hot_key: HotKey | None = None,
    buffered: bool = False,
    indexes: Sequence[Index] = (),
    progress: Callable[[int], object] | None = None,
) -> Replay:
    """Replay as if the table were managed. `progress` hears the rows done, once a day."""
    table = start(trace, policy, conditions, hot_key)
    policies: dict[str | None, Policy] = {None: policy}
    parts = {}
    for number, index in enumerate(indexes):
        name, own = (
            f"index-{number}",
            replace(conditions, units_per_request=index.units_per_request),
        )
        policies[name], parts[name] = index.policy, start(index.trace, index.policy, own)
    service = Service(table, parts)
    controller, backlog = _Controller(service, policies), Backlog()
    for row, write in enumerate(trace.demand[:, WRITE].tolist()):
        controller.step(backlog.units)
        table.queued = backlog.units if buffered else None
        service.serve_minute()
        if buffered:
            backlog.settle(row, write, table.served[WRITE][row])
        if progress and row % DAY == DAY - 1:
            progress(row + 1)
    ours, *of_indexes = map(controller.result, service.parts)
    return replace(ours, buffer=backlog.stats() if buffered else None, indexes=tuple(of_indexes))
