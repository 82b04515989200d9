"""Whether to spend one of the day's decreases now, or save more by waiting.

Between decreases capacity only climbs, so the cost of a stretch is the running maximum of what is
needed. We take recent days as scenarios for what is to come, add recurring peaks and declared
peaks, and choose the best times for the remaining decreases by dynamic programming.
"""

from bisect import bisect_right
from collections.abc import Mapping
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dynatide.config.peaks import declared
from dynatide.dynamodb.capacity import DAY, UNIT_HOUR_DOLLARS, Capacity
from dynatide.dynamodb.decrease_quota import spacing
from dynatide.dynamodb.history import Floats
from dynatide.policy import tuning
from dynatide.policy.forecast.predictor import SLOT, SLOTS, Forecast
from dynatide.policy.situation import Situation

type Minutes = NDArray[np.int64]


@cache
def _grid(wait: int | None) -> tuple[Minutes, NDArray[np.bool_]]:
    """Edges, in minutes from now, at which to consider one; and the steps that each row covers.

    Row 0 waits, row 1 decreases now, and row 1 + n starts with a decrease at edge n.
    """
    far = wait is None or wait > 120
    edges = np.r_[0:60:20, 60:240:30, 240 : DAY + 1 : 60] if far else np.r_[0:181:10]
    steps = np.arange(len(edges) - 1)
    return edges, steps >= np.r_[0, steps][:, None]


def gain_from_decreasing_now(
    at: Situation, forecasts: Mapping[int, Forecast], lower: Capacity, decreases_left: int
) -> float:
    """Dollars saved by the best plan that decreases now, over the best one that waits.

    `forecasts` has one for each side that a later decrease might take down.
    """
    policy, have = at.policy, at.resource.capacity
    wait = spacing(policy.decreases)
    edges, covered = _grid(wait)

    hourly = np.zeros(covered.shape)
    for side, forecast in forecasts.items():
        bounds = at.bounds(side)
        floor = max(bounds.min, bounds.reserved)
        if have[side] <= floor and not forecast.mean:
            continue
        needs = _scenarios(at, side, forecast, lower[side], edges)
        paths = np.maximum(floor, np.minimum(bounds.max, needs))[:, None, :] * covered
        paths[:, :2, 0] = np.maximum(paths[:, :2, 0], (have[side], lower[side]))
        held = np.maximum.accumulate(paths, axis=2).sum(axis=0)
        hourly += held * (UNIT_HOUR_DOLLARS[side] / len(needs))
    cost = (hourly * ((edges[1:] - edges[:-1]) / 60)).cumsum(axis=1)  # up to each later edge

    fresh = min(tuning.PLANNED_DECREASES, policy.decreases.per_day - policy.decreases.reserve)
    in_hand = min(fresh, decreases_left)
    to_midnight = int(edges.searchsorted(DAY - at.minute % DAY))
    best = _best_plans(cost, *_moves(wait, fresh, to_midnight))
    return float(best[in_hand, 0] - best[max(0, in_hand - 1), 1])


def _scenarios(
    at: Situation, side: int, forecast: Forecast, level: float, edges: Minutes
) -> Floats:
    """The capacity needed between each pair of edges, with a row for each recent day."""
    days = forecast.days[:, (at.minute // SLOT + np.arange(edges[-1] // SLOT)) % SLOTS]
    needs: Floats = np.maximum.reduceat(days, edges[:-1] // SLOT, axis=1).astype(float)
    ratio = (level + 1) / (days[:, :1] + 1)

    times = (at.minute + edges).tolist()
    peaks = [0.0] * (len(times) - 1)
    if at.policy.peaks:
        peaks = [declared(at.policy.peaks, a, b + at.update)[side] for a, b in pairwise(times)]
    for peak in forecast.occurrences:
        # Nothing is decreased until the peak has been seen to end.
        start, stop = peak.earliest - at.update, peak.end + at.lag + tuning.UNSETTLED_MINUTES
        if peak.large and start < times[-1] and stop > at.minute:
            units = min(peak.level, level) if start <= at.minute else peak.level
            for step in range(max(0, bisect_right(times, start) - 1), len(peaks)):
                if times[step] >= stop:
                    break
                peaks[step] = max(peaks[step], units)
    if level <= peaks[0] > days[:, 0].max():
        ratio[:] = 1  # inside a peak, the present level says nothing about the rest of the day
    needs *= ratio ** np.exp(edges[:-1] / -tuning.SCENARIO_FADE_MINUTES)
    return needs.clip(min=peaks)


@cache
def _moves(wait: int | None, fresh: int, to_midnight: int) -> tuple[np.ndarray, Floats]:
    """By decreases in hand, row and next decrease: where that leads, and inf if it is barred."""
    edges, _ = _grid(wait)
    steps = len(edges) - 1
    in_hand, row, decrease = np.ogrid[: max(1, fresh) + 1, : steps + 1, 1:steps]
    start = np.maximum(0, row - 1)
    new_day = (start < to_midnight) & (decrease >= to_midnight) & (fresh > 0)
    waited = (row == 0) | (edges[decrease] - edges[start] >= wait) if wait else False
    allowed = (decrease > start) & (new_day | (in_hand > 0) | waited)
    left = np.where(new_day, fresh - 1, np.maximum(0, in_hand - 1))
    return left * (steps + 1) + decrease + 1, np.where(allowed, 0.0, np.inf)


def _best_plans(cost: Floats, leads_to: np.ndarray, barred: Floats) -> Floats:
    """The least cost to the end of the plan, by decreases in hand and row."""
    until_next = cost[:, :-1] + barred
    no_more = cost[:, -1]
    best = np.tile(no_more, (len(barred), 1))
    for _ in range(2 * tuning.PLANNED_DECREASES):  # each pass allows one more decrease
        better = np.minimum(no_more, (until_next + best.take(leads_to)).min(axis=2))
        if (better == best).all():
            break
        best = better
    return best
