"""Fit one side's forecast to its history, by quantile regression."""

from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from dynatide.dynamodb.capacity import DAY
from dynatide.dynamodb.history import Floats
from dynatide.policy import tuning
from dynatide.policy.forecast.predictor import SLOT, SLOTS, SUMMARIES, Forecast, summarise
from dynatide.policy.forecast.recurring import find_recurring_peaks, find_steps
from dynatide.policy.forecast.series import shifted, trailing_max, trailing_mean
from dynatide.policy.tuning import PEAK_HOURS, WINDOW_MINUTES

_IRLS_PASSES = 8  # of reweighting, after which the quantile fit has settled

# Columns of the regression: the level, each other summary relative to it, a constant, and two
# for the time of day. Thin history is pulled towards "as lately, plus the jitter".
_PRIOR = np.array([0, 0.2, 0.3, 0, 0, 0.5, 0.5, 0, 0.2, 0.1, 0, 0, 0, 0])
_CONSTANT = SUMMARIES


class Goal(NamedTuple):
    """What the forecast is for."""

    blind_minutes: int  # after the newest metric, these pass before a decision can take effect
    horizon: int  # and it has to last until this many have
    burst: float  # minutes of credit in a full bucket
    tail: float  # the accepted chance of needing more

    @property
    def caution(self) -> float:
        """How many standard deviations of a recurring peak's size to provide for."""
        return float(np.sqrt(-0.5 * np.log(self.tail)))


def untrained() -> Forecast:
    """For a side with too little history: the recent peak, with a wide margin and no burst."""
    weights = np.eye(SUMMARIES)[:, [0, 8, 9, 9]]  # the 10-minute mean and two of the peaks
    by_minute = np.tile(np.log([1, 1, tuning.SAFE_HEADROOM, tuning.SAFE_HEADROOM]), (DAY, 1))
    arrays = (weights, by_minute, np.zeros((1, SLOTS)), np.zeros(SLOTS))
    weights32, by_minute32, days, lowest = (array.astype(np.float32) for array in arrays)
    return Forecast(weights32, by_minute32, days, lowest)


def train(demand: Floats, known: NDArray[np.bool_], first_minute: int, goal: Goal) -> Forecast:
    """`demand` has its gaps filled, and `known` says which minutes were real."""
    end = first_minute + len(demand)
    overall, recent_peak = float(demand.mean()), float(demand[-DAY:].max())
    found, until = find_steps(demand, first_minute), end + tuning.EXPECTED_DAYS * DAY
    steps, occurrences = find_recurring_peaks(found, range(first_minute, end), until, goal.caution)

    base, usable = demand.copy(), known.copy()
    for step in steps:
        if step.large:
            start = step.start - first_minute
            before = base[max(0, start - 10) : start].tolist()
            base[start : start + step.minutes + 1] = median(before)
            usable[max(0, start - goal.horizon) : start + step.minutes + 10] = False

    base = _without_freak(base)
    days = _Days(first_minute, len(demand))
    lowest = _lowest_normal(base, days)
    outage = trailing_mean(base, 3) < tuning.FIT_OUTAGE_SHARE * np.resize(
        np.roll(lowest, -first_minute), len(base)
    )
    disturbed = (
        shifted(trailing_max(outage.astype(float), WINDOW_MINUTES + goal.horizon), goal.horizon) > 0
    )
    ahead = shifted(trailing_mean(base, tuning.MEAN_MINUTES), tuning.MEAN_MINUTES)
    usable &= ~disturbed & (trailing_max(base, WINDOW_MINUTES) + ahead > 0)
    usable[: WINDOW_MINUTES - 1] = usable[-goal.horizon :] = False
    rows = np.flatnonzero(usable)
    if len(rows) < WINDOW_MINUTES:
        return replace(
            untrained(), mean=overall, recent_peak=recent_peak, occurrences=tuple(occurrences)
        )
    rows = rows[:: -(-len(rows) // tuning.MOST_ROWS)]

    softness = tuning.SOFTNESS * float(base.mean()) + 0.01
    level = np.log(trailing_mean(base, 10) + softness)
    stretch = (goal.horizon + goal.burst) / goal.horizon  # puts both needs on one scale
    targets = (ahead, _needed(base, goal, 0), stretch * _needed(base, goal, goal.burst))
    mean, peak, with_burst = (np.log(target + softness) for target in targets)
    (past_mean, next_mean), (past_peak, next_peak) = (
        days.followed(change - change[rows].mean(), usable)
        for change in (mean - level, peak - level)
    )

    windows = sliding_window_view(base.astype(np.float32), WINDOW_MINUTES)[
        rows - WINDOW_MINUTES + 1
    ]
    windows[:, -1] = np.maximum(windows[:, -1], windows[:, -2])  # as an evaluation sees it
    long_peak = trailing_max(base, 60 * PEAK_HOURS - 30)[rows]
    logs = np.log(np.column_stack([*summarise(windows), long_peak]) + softness)
    centre, reference = logs[:, 0].mean(), logs[:, 0].copy()
    logs[:, 1:] -= logs[:, :1]
    logs[:, 0] -= centre
    if any(occurrence.large for occurrence in occurrences):
        logs[:, -1] = 0  # on the day, the long peak would only be the last occurrence
    features = np.column_stack([logs, np.ones(len(rows)), past_mean[rows], past_peak[rows]])
    recency = 0.5 ** ((len(base) - rows) / (tuning.HALF_LIFE_DAYS * DAY))
    fit = _Regression(features, recency * np.exp(reference - centre))  # busy minutes cost more
    likely = fit.middle(peak[rows] - reference)
    high = fit.upper(peak[rows] - reference, goal.tail)
    burst_high = fit.upper(with_burst[rows] - reference, goal.tail) if goal.burst else high
    solved = np.column_stack([fit.middle(mean[rows] - reference), likely, high, burst_high])

    fitted = features[:, _CONSTANT:]  # the fit says nothing about values outside these
    coming = np.column_stack([np.ones(DAY), next_mean, next_peak])
    by_minute = coming.clip(fitted.min(axis=0), fitted.max(axis=0)) @ solved[_CONSTANT:]
    by_minute -= centre * solved[0]
    by_minute[:, 2:] += tuning.YOUNG_MARGIN * max(0.0, 1 - len(base) / (tuning.YOUNG_DAYS * DAY))

    needed = (np.exp(features @ burst_high + reference) - softness) / stretch
    steady = np.interp(np.arange(len(base)), rows, trailing_mean(base, 20)[rows])
    needed = np.maximum(steady, np.interp(np.arange(len(base)), rows, needed))
    return Forecast(
        _weights(solved).astype(np.float32),
        by_minute.astype(np.float32),
        _by_slot(days.latest(needed)).astype(np.float32),
        lowest[::SLOT].astype(np.float32),
        overall,
        softness,
        float(np.quantile(base, 0.999)),
        recent_peak,
        goal.burst,
        stretch,
        tuple(occurrences),
    )


def _without_freak(demand: Floats) -> Floats:
    """Level the highest peak, if nothing like it happened outside the hours around it."""
    top, reach = int(demand.argmax()), 60 * PEAK_HOURS
    start, stop = max(0, top - reach), top + reach
    others = np.r_[demand[:start], demand[stop:]]
    if len(others) < DAY // 2 or demand[top] < tuning.FREAK_RATIO * others.max():
        return demand
    return np.where(demand > others.max(), np.median(demand[start:stop]), demand)


def _needed(demand: Floats, goal: Goal, burst: float) -> Floats:
    """For each minute, the lowest flat capacity that would have served those that followed."""
    needed = np.zeros(len(demand))
    for span in (1, 2, 4, 7, 11, 16, 24, goal.horizon) if burst else (1,):
        if span <= goal.horizon:
            rate = trailing_mean(demand, span) * span / (span + burst)
            ends = goal.horizon - max(goal.blind_minutes, span - 1)
            needed = np.maximum(needed, trailing_max(rate, ends))
    return shifted(needed, goal.horizon)


def _weights(solved: Floats) -> Floats:
    """Restate weights on relative summaries as weights on the summaries themselves."""
    weights = solved[:SUMMARIES].copy()
    weights[0] += 1 - weights[1:].sum(axis=0)
    return weights


def _by_slot(days: Floats) -> Floats:
    return np.asarray(days.reshape(len(days), SLOTS, SLOT).mean(axis=2))


def _lowest_normal(demand: Floats, days: _Days) -> Floats:
    """By minute of the day: what all recent days but one stayed above, within half an hour."""
    if len(demand) < DAY:
        return np.full(DAY, np.quantile(trailing_mean(demand, 10), 0.1))
    recent = np.sort(days.latest(trailing_mean(demand, 10)), axis=0)
    low = np.tile(recent[min(1, len(recent) - 1)], 3)
    nearby: Floats = -trailing_max(-low, 60)[DAY + 30 : 2 * DAY + 30]
    return np.minimum(nearby, float(np.median(demand[-DAY:])), out=nearby)


class _Days:
    """The history divided into UTC days."""

    def __init__(self, first_minute: int, length: int) -> None:
        self.start, self.length = first_minute % DAY, length
        self.count = (self.start + length) // DAY + 2  # up to and including tomorrow
        days = first_minute // DAY + np.arange(self.count)
        weekend = (days + 3) % 7 >= 5
        self.likeness = 0.5 ** (abs(days[:, None] - days) / tuning.HALF_LIFE_DAYS)
        self.likeness *= np.where(weekend[:, None] == weekend, tuning.SAME_KIND_OF_DAY, 1)
        np.fill_diagonal(self.likeness, 0)  # a day must not be used to predict itself

    def followed(self, values: Floats, usable: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """The average at the same time on other days: over the history, and for the next day."""
        if self.length < 2 * DAY:
            return np.zeros(self.length), np.zeros(DAY)
        end = self.start + self.length
        table = np.zeros((2, self.count * DAY))
        table[:, self.start : end] = values * usable, usable
        sums, counts = self.likeness @ table.reshape(2, self.count, DAY)
        average = (sums / (counts + 0.3)).ravel()
        return average[self.start : end], np.roll(average[end - 1 : end - 1 + DAY], end - 1)

    def latest(self, values: Floats) -> Floats:
        """Up to seven spans of 24 hours, a row each, by minute of the UTC day."""
        spans = min(7, self.length // DAY)
        if not spans:
            return np.full((1, DAY), values[-WINDOW_MINUTES:].mean())
        return np.roll(values[-spans * DAY :].reshape(spans, DAY), self.start + self.length, axis=1)


class _Regression:
    def __init__(self, features: Floats, weights: Floats) -> None:
        self.columns, self.weights = np.ascontiguousarray(features.T), weights
        self.ridge = np.diag(np.where(np.arange(len(_PRIOR)) == _CONSTANT, 1e-6, tuning.RIDGE))

    def middle(self, target: Floats, emphasis: Floats | float = 1.0) -> Floats:
        weighted = self.columns * (self.weights * emphasis)
        normal = weighted @ self.columns.T + self.ridge
        return np.linalg.solve(normal, weighted @ target + self.ridge @ _PRIOR).astype(float)

    def upper(self, target: Floats, tail: float) -> Floats:
        """Minimise the pinball loss by reweighted least squares."""
        solved = self._calibrated(self.middle(target), target, tail)
        scale = abs(target - solved @ self.columns).mean() + 1e-4
        for _ in range(_IRLS_PASSES):
            error = target - solved @ self.columns
            loss = np.where(error > 0, 1 - tail, tail) / np.sqrt(tail)
            solved = self.middle(target, loss * scale / np.maximum(abs(error), 0.1 * scale))
        return self._calibrated(solved, target, tail)

    def _calibrated(self, solved: Floats, target: Floats, tail: float) -> Floats:
        solved[_CONSTANT] += np.quantile(target - solved @ self.columns, 1 - tail)
        return solved
