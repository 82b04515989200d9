"""What one table or GSI costs today, and what Dynatide would have saved on its own history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dynatide.advisor.comparison import (
    NOTABLE_THROTTLING,
    Comparison,
    Option,
    Scenario,
    compare_table,
    provisioned_option,
)
from dynatide.advisor.last_week import to_replay
from dynatide.advisor.wording import duration, over_maximum, percent
from dynatide.config.peaks import declared, next_window, not_weekly
from dynatide.dynamodb.capacity import DAY, SIDES, Capacity, hourly_dollars
from dynatide.dynamodb.history import Floats, History
from dynatide.policy.forecast.model import RareSteps
from dynatide.sim.measure import WARM_UP
from dynatide.sim.runs import Run
from dynatide.sim.trace import Trace, from_history

_SLACK_MINUTES = 60  # by which a GSI's metrics may begin or end apart from its table's
_FLOOR_PERCENTILE = 5  # a reservation at the floor is in use 95% of the time


@dataclass(frozen=True)
class Subject:
    """A table or GSI as it is in the account."""

    table: str
    index: str | None
    history: History
    scenario: Scenario
    capacity: Capacity | None  # None when on-demand
    provisioned: Floats | None = None  # CloudWatch's record of capacity, in the history's rows
    aws_scaling: bool = False
    warm: Capacity = Capacity(0, 0)
    replicated: bool = False
    rare_steps: RareSteps | None = None  # from before `history`


class Floor(NamedTuple):
    """The level that capacity hardly ever goes under, beyond what is already reserved."""

    read: int = 0
    write: int = 0


@dataclass(frozen=True)
class Assessment:
    """Small enough to keep for a whole fleet. `options` is empty where there are no metrics."""

    table: str
    index: str | None
    scenario: Scenario
    on_demand: bool
    replicated: bool
    minutes: int
    today: Option
    options: dict[str, Option]
    own_bill: float
    throttling_dollars: float  # a month of Dynatide's throttling, at the rule's throttle_cost
    floors: dict[str, Floor]  # for "today" and "dynatide"
    warnings: list[str]
    on_demand_warnings: list[str]  # these apply only if it is, or becomes, on-demand
    switching_throttling_dollars: float = 0.0  # as `throttling_dollars`, for "auto_billing"
    slower: Assessment | None = None  # the same under slower conditions, where that could matter

    @property
    def name(self) -> str:
        return self.table if self.index is None else f"{self.table}/{self.index}"

    @property
    def saving(self) -> float | None:
        """Dollars a month that Dynatide would save against today, net of its own bill."""
        return self.today.dollars - self.options["dynatide"].dollars if self.options else None


def assess(subject: Subject) -> tuple[Assessment, Comparison | None]:
    return assess_table([subject])[0]


def assess_table(subjects: Sequence[Subject]) -> list[tuple[Assessment, Comparison | None]]:
    """A table, then its GSIs. Those that share its history are replayed with it."""
    found = [from_history(s.history, s.scenario.conditions.units_per_request) for s in subjects]
    traces = {n: pair[0] for n, pair in enumerate(found) if pair}
    results: dict[int, Comparison] = {}
    for group in _replayed_together(traces):
        parts = [
            (_with_past(trace, subjects[n]), subjects[n].scenario) for n, trace in group.items()
        ]
        results.update(zip(group, compare_table(to_replay(parts)), strict=True))
    return [
        (_assessment(subject, results.get(n), pair[1] if pair else []), results.get(n))
        for n, (subject, pair) in enumerate(zip(subjects, found, strict=True))
    ]


def _with_past(trace: Trace, subject: Subject) -> Trace:
    """It is warm enough for all that it has served, even if AWS gives no figure."""
    served = np.ceil(np.nan_to_num(subject.history.served).max(axis=0)).astype(int).tolist()
    warm = Capacity(*map(max, subject.warm, served))
    return replace(trace, rare_steps=subject.rare_steps, warm=warm)


def _replayed_together(traces: dict[int, Trace]) -> Iterator[dict[int, Trace]]:
    """The table (number 0) and its GSIs over their common minutes, then any newer GSI alone."""
    spans = {n: (t.first_minute, t.first_minute + len(t.demand)) for n, t in traces.items()}
    slack = min(_SLACK_MINUTES, len(traces[0].demand) // 10) if 0 in traces else 0
    alike = [
        n for n in spans if 0 in spans and np.abs(np.subtract(spans[n], spans[0])).max() <= slack
    ]
    if alike:
        first, end = max(spans[n][0] for n in alike), min(spans[n][1] for n in alike)
        yield {
            n: Trace(first, traces[n].demand[first - spans[n][0] : end - spans[n][0]])
            for n in alike
        }
    yield from ({n: trace} for n, trace in traces.items() if n not in alike)


def _assessment(subject: Subject, result: Comparison | None, notes: list[str]) -> Assessment:
    scenario = subject.scenario
    fixed = scenario.capacity_dollars(np.array(subject.capacity or (0, 0), dtype=float))
    unknown = Assessment(
        subject.table,
        subject.index,
        scenario,
        on_demand=subject.capacity is None,
        replicated=subject.replicated,
        minutes=0,
        today=Option("Today", fixed, fixed, 0.0),
        options={},
        own_bill=0.0,
        throttling_dollars=0.0,
        floors={},
        warnings=["CloudWatch has no metrics for it. If it is idle, on-demand costs nothing."],
        on_demand_warnings=[],
    )
    if result is None:
        return unknown
    trace = result.trace
    today, ours = _today(subject, result), result.options["dynatide"]
    return replace(
        unknown,
        minutes=trace.history_minutes + len(trace.demand),
        today=today.without_rows(),
        options={key: option.without_rows() for key, option in result.options.items()},
        own_bill=sum(result.own_bill.values()),
        throttling_dollars=result.throttling_dollars("dynatide"),
        switching_throttling_dollars=(
            result.throttling_dollars("auto_billing") if result.switched else 0.0
        ),
        floors={"today": _floor(today, result), "dynatide": _floor(ours, result)},
        warnings=[*_warnings(subject, result), *notes],
        on_demand_warnings=list(_peak_warnings(subject, trace)),
    )


def _today(subject: Subject, result: Comparison) -> Option:
    """On-demand prices; or the capacity that it really had, if that moves; or what it has now."""
    trace = result.trace
    if subject.capacity is None:
        return result.options["on_demand"]._replace(name="Today, on-demand")
    first = trace.first_minute - subject.history.first_minute
    rows = slice(first, first + len(trace.demand))
    if subject.provisioned is None and subject.aws_scaling:
        return result.options["target_tracking"]._replace(name="Today, AWS auto scaling (modelled)")
    if subject.provisioned is not None and (
        subject.aws_scaling or np.ptp(subject.provisioned[-DAY:], axis=0).any()
    ):
        name = "Today, AWS auto scaling" if subject.aws_scaling else "Today, scaled"
        capacity = subject.provisioned[rows]
    else:
        name, capacity = "Today, fixed", np.full(trace.demand.shape, subject.capacity, dtype=float)
    refused = subject.history.throttles[rows] * result.scenario.conditions.units_per_request
    run = Run(capacity, trace.demand - refused, [])
    return provisioned_option(trace, result.scenario, name, run)._replace(decreases_per_day=None)


def _floor(option: Option, result: Comparison) -> Floor:
    if option.capacity is None or result.scenario.table_class != "standard":
        return Floor()
    policy = result.scenario.policy
    level = np.percentile(option.capacity[result.first_row :], _FLOOR_PERCENTILE, axis=0)
    return Floor(*map(int, np.maximum(level - (policy.read.reserved, policy.write.reserved), 0)))


def _warnings(subject: Subject, result: Comparison) -> Iterator[str]:
    if not result.first_row:
        yield (
            f"It has only {duration(len(result.trace.demand))} of history. Dynatide needs "
            f"{duration(WARM_UP + DAY)} to show its saving, and a week to see weekly peaks."
        )
    history, sizes = subject.history, subject.scenario.conditions.units_per_request
    refused = hourly_dollars(*history.throttles.sum(axis=0) * sizes)
    if refused:
        share = refused / (refused + hourly_dollars(*np.nansum(history.served, axis=0)))
        if share >= NOTABLE_THROTTLING:
            yield f"It is throttled today: about {percent(share)} of its demand."
    yield from over_maximum(result)
    yield from _rare_peak_warnings(result)


def _rare_peak_warnings(result: Comparison) -> Iterator[str]:
    first = result.trace.first_minute + result.first_row
    end = result.trace.first_minute + len(result.trace.demand)
    peaks = not_weekly(result.scenario.policy.peaks)
    if any(declared(peaks, first, end)):
        yield (
            "A declared peak that does not come every week fell in the days that count, so the "
            "monthly figures have too much of it."
        )
    elif next_window(peaks, end):
        yield "A declared peak did not fall in the days that count, so no figure includes it."


def _peak_warnings(subject: Subject, trace: Trace) -> Iterator[str]:
    now = subject.history.first_minute + len(subject.history.served)
    coming = [
        p.capacity for p in subject.scenario.policy.peaks if next_window((p,), now - p.minutes)
    ]
    for side, name in enumerate(SIDES):
        units = max((capacity[side] for capacity in coming), default=0)
        previous, warm = trace.whole[:, side].max(), subject.warm[side]
        limits = []
        if units > 2 * previous:
            limits.append(f"more than twice its previous peak of {previous:,.0f}")
        if 0 < warm < units:
            limits.append(f"above its warm throughput of {warm:,}")
        if limits:
            remedy = (
                f"Its warm throughput of {warm:,} should cover that."
                if warm >= units
                else "On-demand mode may throttle it: raise the warm throughput beforehand."
            )
            yield f"A declared peak of {units:,} {name} units is {' and '.join(limits)}. {remedy}"
