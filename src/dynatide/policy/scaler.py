"""`Scaler`: the whole policy for one table, with no AWS and no clock."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from dynatide.config.parser import parse_config
from dynatide.config.settings import Config, Rule
from dynatide.dynamodb.changes import TableChange
from dynatide.dynamodb.history import Series, read_history
from dynatide.dynamodb.metrics import Metric, Rates, source
from dynatide.dynamodb.tables import Key, Table, parse_table
from dynatide.policy import quota
from dynatide.policy.evaluation import Evaluation
from dynatide.policy.forecast.model import Model, RareSteps, learn
from dynatide.policy.metrics import Wanted, due
from dynatide.policy.pipeline import evaluate
from dynatide.policy.snapshot import Run, TableSnapshot
from dynatide.policy.state import TableState


class MetricSource(Protocol):
    def __call__(
        self, name: str, start: float, end: float, statistic: str = "Sum", index: str | None = None
    ) -> Any:
        """A CloudWatch metric's timestamps and values: two arrays, a minute apart, oldest first."""


class Scaler:
    """`config` is the text of a dynatide.toml. The state and the models are kept in memory."""

    def __init__(
        self, config: str | Config, *, rare_steps: Mapping[Key, RareSteps | None] | None = None
    ) -> None:
        self._config = parse_config(config) if isinstance(config, str) else config
        self._rules: dict[str, Rule | None] = {}
        self._rare_steps = rare_steps or {}  # for first models, from before what `metrics` has
        self._state = TableState()
        self._models: dict[Key, Model] = {}
        self.evaluation: Evaluation | None = None  # the last step's, if the table was due

    def step(
        self,
        now: float,
        table: Mapping[str, Any],
        metrics: MetricSource,
        alarm: bool = False,
        *,
        backlog_units: float = 0.0,
    ) -> dict[str, Any] | None:
        """Call this once a minute. It returns UpdateTable's parameters, to send now, or None.

        `table` is DescribeTable's `Table`, and `alarm` says whether the throttle alarm has just
        fired. `backlog_units` are the write units that wait in the table's buffer.
        """
        return self.step_parsed(now, parse_table(table), metrics, alarm, backlog_units)

    def step_parsed(
        self, now: float, described: Table, metrics: MetricSource, alarm: bool, backlog_units: float
    ) -> dict[str, Any] | None:
        """As `step`, for the simulator, whose table is the same from most minutes to the next."""
        config, self.evaluation = self._config, None
        if described.name not in self._rules:
            self._rules[described.name] = config.rule_for(described.name)
        if (rule := self._rules[described.name]) is None:
            return None
        if self._state.table_id != described.id:
            self._state, self._models = TableState(described.id), {}
        snapshot = TableSnapshot(
            described,
            rule,
            self._state,
            alarmed=bool(alarm),
            backlog_units=backlog_units,
            models=self._models,
        )
        if not (resources := due(snapshot, now)):
            return None
        snapshot = replace(snapshot, due=resources)
        run = Run(
            now, config.table_quota, quota.room(config.account_quota, quota.held([snapshot], now))
        )
        (evaluation,) = evaluate([snapshot], partial(_recent, metrics, now), run).tables
        self._keep(evaluation, metrics, now)
        change = evaluation.change
        return change.request() if isinstance(change, TableChange) else None

    def _keep(self, evaluation: Evaluation, metrics: MetricSource, now: float) -> None:
        states = {}
        for result in evaluation.resources:
            if result.error:
                raise result.error
            key, state = result.resource.key, result.state
            states[key] = (
                state.with_request(result.decision.capacity, now) if result.sends else state
            )
            if result.needs_training:
                history = read_history(partial(_series, metrics, key), int(now // 60))
                policy = evaluation.snapshot.policy(result.resource)
                last = self._models.get(key)
                earlier = last.rare_steps if last else self._rare_steps.get(key)
                self._models = self._models | {key: learn(history, state, policy, now, earlier)}
        self._state, self.evaluation = evaluation.state(states), evaluation


def _recent(metrics: MetricSource, now: float, wanted: Wanted) -> dict[Metric, Rates]:
    rates = {}
    for (key, name), first in wanted.items():
        metric, statistic, divisor = source(name)
        times, values = metrics(metric, 60 * first, now - now % 60, statistic, key.index)
        points = zip(_listed(times), _listed(values), strict=True)
        rates[key, name] = {int(second // 60): value / divisor for second, value in points}
    return rates


def _listed(values: ArrayLike) -> list[float]:
    listed: list[float] = np.asarray(values).tolist()
    return listed


def _series(
    metrics: MetricSource, key: Key, names: tuple[str, ...], first: int, end: int
) -> dict[str, Series]:
    found = {name: metrics(name, 60 * first, 60 * end, index=key.index) for name in names}
    return {
        name: Series(np.asarray(times, np.int64) // 60, np.asarray(sums, float) / 60)
        for name, (times, sums) in found.items()
    }
