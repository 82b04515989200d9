"""One table's month under Dynatide and under each other option, in dollars."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynatide.advisor import overhead, switching
from dynatide.advisor.names import NAMES
from dynatide.config.settings import Billing, Policy
from dynatide.dynamodb.capacity import DAY, WRITE
from dynatide.dynamodb.history import Floats
from dynatide.dynamodb.prices import MONTH_MINUTES, Prices, load_prices
from dynatide.sim.assist import assisted
from dynatide.sim.baselines import target_tracking, unmanaged
from dynatide.sim.baselines.dynamic_dynamodb import dynamic_dynamodb
from dynatide.sim.baselines.harness import Harness
from dynatide.sim.conditions import REALISTIC, Conditions
from dynatide.sim.measure import Timeline, first_measured_row, hourly_peaks, throttled_share
from dynatide.sim.replay import Index, Replay, replay
from dynatide.sim.runs import Run
from dynatide.sim.table import HotKey
from dynatide.sim.trace import Trace, stamp

NOTABLE_THROTTLING = 0.001
# A change must save both of these: less is not worth the work, and within the model's error.
_WORTH_DOLLARS = 1.0
_WORTH_SHARE = 0.02


@dataclass(frozen=True)
class Scenario:
    policy: Policy = field(default_factory=Policy)
    conditions: Conditions = REALISTIC  # with the size of this table's requests
    prices: Prices = field(default_factory=load_prices)
    table_class: str = "standard"
    hot_key: HotKey | None = None
    buffered: bool = False
    tuned: bool = False  # add target tracking tuned in hindsight, which is slow
    whole_stack: bool = True  # False in a fleet, whose tables share the stack's fixed cost

    def capacity_dollars(self, capacity: Floats) -> float:
        """A month at these rows of capacity. Reserved units are paid for whatever happens."""
        unreserved = np.maximum(
            capacity - (self.policy.read.reserved, self.policy.write.reserved), 0
        )
        return float(
            unreserved.reshape(-1, 2).mean(axis=0) @ self.prices.provisioned(self.table_class)
        )


class Option(NamedTuple):
    name: str
    dollars: float  # a month, with Dynatide's own bill where it applies
    dollars_at_hourly_peak: float
    throttled: float  # share of demand
    decreases_per_day: float | None = None
    capacity: Floats | None = None  # makes it a line on the report's chart
    on_demand: NDArray[np.bool_] | None = None  # the rows in which it has left provisioned mode
    note: str = ""  # a few words to stand under its name

    @property
    def throttles_notably(self) -> bool:
        return self.throttled >= NOTABLE_THROTTLING

    def without_rows(self) -> Option:
        return self._replace(capacity=None, on_demand=None)

    def as_json(self) -> dict[str, Any]:
        figures = self._asdict().items()
        return {name: value for name, value in figures if name not in ("capacity", "on_demand")}


def is_worthwhile(today: float, instead: float) -> bool:
    return today - instead >= max(_WORTH_DOLLARS, _WORTH_SHARE * today)


class BufferCost(NamedTuple):
    delayed_writes: float
    longest_wait_minutes: int
    writes_left: float
    dollars: float  # a month of SQS, Lambda and alarms
    capacity_instead_dollars: float | None  # to hold writes at their peak; None if that won't do


@dataclass(frozen=True)
class Comparison:
    trace: Trace
    scenario: Scenario
    replay: Replay
    first_row: int  # earlier rows are run but not measured
    options: dict[str, Option]
    own_bill: dict[str, float]  # dollars a month, by kind
    buffer: BufferCost | None
    switched: Replay | None = None  # with billing = "auto", where that was worth a replay

    def saving(self, against: str) -> float:
        """Dollars a month, net of Dynatide's own bill."""
        return self.options[against].dollars - self.options["dynatide"].dollars

    def throttling_dollars(self, key: str) -> float:
        """The price that the rule's `throttle_cost` puts on a month of an option's throttling."""
        scenario, demand = self.scenario, self.trace.demand[self.first_row :]
        work = float(demand.mean(axis=0) @ scenario.prices.provisioned(scenario.table_class))
        avoidable = self.options[key].throttled - self.options["on_demand"].throttled
        return scenario.policy.throttle_cost * max(0.0, avoidable) * work

    def as_json(self) -> dict[str, Any]:
        options = {
            key: option.as_json() | {"dynatide_saves": self.saving(key)}
            for key, option in self.options.items()
        }
        return {
            "simulated": True,
            "start": stamp(self.trace.first_minute),
            "minutes": len(self.trace.demand),
            "measured_from": stamp(self.trace.first_minute + self.first_row),
            "conditions": self.scenario.conditions.name,
            "prices": self.scenario.prices.as_json() | {"table_class": self.scenario.table_class},
            "options": options,
            "own_bill": self.own_bill,
            "usage": self.replay.usage._asdict(),
            "buffer": self.buffer and self.buffer._asdict(),
        }


def compare(
    trace: Trace, scenario: Scenario, progress: Callable[[int], object] | None = None
) -> Comparison:
    return compare_table([(trace, scenario)], progress)[0]


def compare_table(
    parts: Sequence[tuple[Trace, Scenario]], progress: Callable[[int], object] | None = None
) -> list[Comparison]:
    """A table, then its GSIs, over the same minutes. A write needs room in them all."""
    (trace, scenario), *indexes = parts

    def replayed(billing: Billing) -> Replay:
        return replay(
            trace,
            replace(scenario.policy, billing=billing),
            scenario.conditions,
            hot_key=scenario.hot_key,
            buffered=scenario.buffered,
            indexes=[
                Index(t, replace(s.policy, billing=billing), s.conditions.units_per_request)
                for t, s in indexes
            ],
            progress=progress,
        )

    ours = replayed("keep")
    first, *others = (Harness(t, s.policy, s.conditions, s.hot_key) for t, s in parts)
    whole, first_row = replace(first, indexes=tuple(others)), first_measured_row(trace)
    runs = {
        "on_demand": unmanaged.on_demand(whole),
        "target_tracking": target_tracking.default(whole),
        "dynamic_dynamodb": dynamic_dynamodb(whole),
        "static": unmanaged.static(whole, first_row),
    }
    runs["assist"] = assisted(whole, ours, runs["target_tracking"])
    comparisons = [_priced(first, scenario, ours, runs)]
    for n, (harness, (_, own)) in enumerate(zip(others, indexes, strict=True)):
        of_index = {key: run.indexes[n] for key, run in runs.items()}
        comparisons.append(_priced(harness, own, ours.indexes[n], of_index))
    policies = [(t, s.policy) for t, s in parts]
    if scenario.policy.billing == "auto" or switching.could_win(policies, ours):
        switched = replayed("auto")
        return list(map(_with_switching, comparisons, (switched, *switched.indexes)))
    return comparisons


def _with_switching(result: Comparison, run: Replay) -> Comparison:
    trace, scenario, rows = result.trace, result.scenario, slice(result.first_row, None)
    on_demand = switching.on_demand_rows(run.capacity)
    requests = (run.served * on_demand[:, None])[rows].mean(axis=0)
    extra = float(requests @ scenario.prices.on_demand(scenario.table_class))
    extra += sum(_own_bill(scenario, run, len(trace.demand)).values())
    extra += result.own_bill.get("buffer", 0.0)
    billed = replace(run, capacity=switching.billed_capacity(trace.first_minute, run.capacity))
    option = provisioned_option(trace, scenario, NAMES["auto_billing"], billed, extra)._replace(
        capacity=run.capacity,
        on_demand=on_demand,
        note=f'Dynatide with billing = "auto", on-demand {on_demand[rows].mean():.0%} of the time',
    )
    return replace(result, options=result.options | {"auto_billing": option}, switched=run)


def _own_bill(scenario: Scenario, run: Replay, minutes: int) -> dict[str, float]:
    meter = overhead.table_meter(run.usage, minutes)
    whole = overhead.total((1, meter), (scenario.whole_stack, overhead.STACK))
    return overhead.bill(whole, scenario.prices)


def _priced(harness: Harness, scenario: Scenario, ours: Replay, runs: dict[str, Run]) -> Comparison:
    trace, first_row = harness.trace, first_measured_row(harness.trace)
    own_bill = _own_bill(scenario, ours, len(trace.demand))
    if buffer := _buffer_cost(harness, scenario, ours, first_row):
        own_bill["buffer"] = buffer.dollars

    def option(key: str, run: Timeline, note: str, extra: float = 0.0) -> Option:
        return provisioned_option(trace, scenario, NAMES[key], run, extra)._replace(note=note)

    served = runs["on_demand"].served
    metered = float(
        served[first_row:].mean(axis=0) @ scenario.prices.on_demand(scenario.table_class)
    )
    options = {
        "dynatide": option("dynatide", ours, "with its own AWS bill", sum(own_bill.values())),
        "on_demand": Option(
            NAMES["on_demand"], metered, metered, throttled_share(trace, served, first_row)
        ),
        "target_tracking": option(
            "target_tracking", runs["target_tracking"], "at its default target of 70%"
        ),
    }
    own = sum(dollars for kind, dollars in own_bill.items() if kind != "buffer")
    options["assist"] = option(
        "assist", runs["assist"], "AWS auto scaling, helped by Dynatide", own
    )
    if scenario.tuned:
        run, _ = target_tracking.tuned(harness, first_row)
        options["tuned"] = option("tuned", run, "in hindsight")
    options["dynamic_dynamodb"] = option(
        "dynamic_dynamodb", runs["dynamic_dynamodb"], "for comparison"
    )
    options["static"] = option("static", runs["static"], "at the busiest minute")
    return Comparison(trace, scenario, ours, first_row, options, own_bill, buffer)


def provisioned_option(
    trace: Trace, scenario: Scenario, name: str, run: Timeline, extra: float = 0.0
) -> Option:
    first_row = first_measured_row(trace)
    return Option(
        name,
        scenario.capacity_dollars(run.capacity[first_row:]) + extra,
        scenario.capacity_dollars(hourly_peaks(trace, run.capacity, first_row)) + extra,
        throttled_share(trace, run.served, first_row),
        sum(row >= first_row for row in run.decreases) * DAY / (len(trace.demand) - first_row),
        run.capacity,
    )


def _buffer_cost(
    harness: Harness, scenario: Scenario, ours: Replay, first_row: int
) -> BufferCost | None:
    if ours.buffer is None:
        return None
    demand = harness.trace.demand[first_row:, WRITE]
    delayed = 60 * float(np.maximum(demand - ours.served[first_row:, WRITE], 0).sum())
    size = scenario.conditions.units_per_request[WRITE]  # SQS charges by the message
    writes = delayed / size
    calls = (harness.trace.demand / scenario.conditions.units_per_request).sum(axis=1)
    checks = np.minimum(calls, overhead.PROCESSES)
    checks[[*ours.buffer.open_minutes]] += calls[[*ours.buffer.open_minutes]]
    meter = overhead.total(
        (1, overhead.BUFFER),
        (writes * MONTH_MINUTES / len(demand), overhead.BUFFERED_WRITE),
        (60 * MONTH_MINUTES * float(checks[first_row:].mean()), overhead.MARKER_CHECK),
    )
    held = ours.capacity[first_row:].copy()
    held[:, WRITE] = np.maximum(held[:, WRITE], np.ceil(demand.max()))
    instead = scenario.capacity_dollars(held) - scenario.capacity_dollars(ours.capacity[first_row:])
    return BufferCost(
        writes,
        ours.buffer.longest_wait_minutes,
        ours.buffer.left_units / size,
        sum(overhead.bill(meter, scenario.prices).values()),
        instead if (harness.offered[first_row:, WRITE] == demand).all() else None,
    )
