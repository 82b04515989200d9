"""What one side of a table will need next, given its last hours and the time of day.

The forecast is of capacity needed rather than of demand: the lowest flat level that gets through
the minutes before a later decision could take effect. It is linear in the logarithms of a few
summaries of those hours, plus what followed this time of day before. `training` fits it.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, log

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from dynatide.dynamodb.capacity import DAY
from dynatide.dynamodb.history import Floats
from dynatide.policy import tuning
from dynatide.policy.forecast.recurring import Occurrence
from dynatide.policy.tuning import OVERRUN_MINUTES, WINDOW_MINUTES

type Stored = NDArray[np.float32]

SLOT = 5  # minutes in each step of a coarse daily profile
SLOTS = DAY // SLOT


def _averages(length: int, spans: tuple[int, ...]) -> Stored:
    columns = [(np.arange(length) >= length - span) / span for span in spans]
    return np.column_stack(columns).astype(np.float32)


# An evaluation summarises one window, so its cost is the number of NumPy calls, not their size.
_MEANS = _averages(WINDOW_MINUTES, (10, 1, 3, 25, 60))
_MEANS_AND_STEPS = np.hstack([_MEANS, np.diff(np.eye(WINDOW_MINUTES, dtype=np.float32))])
_MEANS_AND_JITTER = np.block(
    [
        [np.eye(5), np.eye(5)[:, [0, 0]]],
        [np.zeros((WINDOW_MINUTES - 1, 5)), _averages(WINDOW_MINUTES - 1, (15, 59))],
    ]
).astype(np.float32)
_PEAK_SPANS = np.array([0, 5, 0, 15, 0])  # each from and to, newest first; the last has no end
_NEWEST_LAST = np.arange(-WINDOW_MINUTES, 0)
SUMMARIES = 11  # those of `summarise`, and the peak of the last few hours


def summarise(windows: Stored) -> tuple[Stored, Stored]:
    """Means over 10, 1, 3, 25 and 60 minutes, with the first plus jitter over 15 and 60; and peaks
    over 5, 15 and 60."""
    linear = abs(windows.dot(_MEANS_AND_STEPS)).dot(_MEANS_AND_JITTER)
    peaks = np.maximum.reduceat(windows[..., ::-1], _PEAK_SPANS, -1)[..., ::2]
    return linear, peaks


class Outlook(Struct, frozen=True, gc=False):
    mean: float  # demand expected over the coming 40 minutes
    likely: float  # the middle estimate of the highest minute soon
    high: float  # its upper quantile: the capacity needed with no burst credit
    high_with_burst: float  # the capacity needed with a full bucket


@dataclass(frozen=True, eq=False)
class Forecast:
    weights: Stored  # a row for each summary and a column for each field of Outlook
    by_minute: Stored  # added to that, with a row for each minute of the UTC day
    days: Stored  # capacity that recent days needed, recurring peaks aside: a row a day, by slot
    lowest: Stored  # the lowest demand that is normal, by slot
    mean: float = 0.0  # demand over the whole history
    softness: float = 0.01  # added before logarithms, so that quiet minutes do not look wild
    busiest: float = 0.0  # the highest demand that the fit has seen
    recent_peak: float = 0.0  # of the last day
    burst: float = 0.0  # minutes of credit that `high_with_burst` assumes
    stretch: float = 1.0  # it is scaled up by this, to be comparable with `high`
    occurrences: tuple[Occurrence, ...] = ()  # expected, soonest first

    def outlook(self, window: Stored, long_peak: float, minute: int) -> Outlook:
        """From the hour's demand up to `minute`, and the peak of the last few hours."""
        for peak in self.occurrences_near(minute):
            if peak.large:
                window = _same_regime(window, minute, peak)
        means, peaks = summarise(window)
        summaries = [*means.tolist(), *peaks.tolist(), long_peak]
        level, highest, softness = summaries[0], summaries[-2], self.softness
        # Past what the fit has seen, take the same shape at a level that it has.
        scale = level / self.busiest if level > self.busiest > 0 else 1.0
        logs = np.array([log(units / scale + softness) for units in summaries])
        exponents = (self._rows.dot(logs) + self._by_minute[minute % DAY]).tolist()
        ceiling = tuning.FORECAST_CEILING * max(highest, self.busiest)
        return Outlook(*[min(ceiling, max(0.0, (exp(e) - softness) * scale)) for e in exponents])

    def occurrences_near(self, minute: int) -> list[Occurrence]:
        """Those that may start within two hours, or have run within the last one."""
        return self._by_hour.get(minute // 60, [])

    def lowest_normal(self, minute: int) -> float:
        return self.lowest.item(minute // SLOT % SLOTS)

    def usual(self, first_minute: int, last_minute: int) -> float:
        """Capacity for these minutes when nothing live can be seen: enough for all days but one."""
        slots = np.arange(first_minute // SLOT, last_minute // SLOT + 1)
        by_day = np.sort(self.days[:, slots % SLOTS].max(axis=1))
        peaks = (p for p in self.occurrences if p.earliest <= last_minute and first_minute < p.end)
        return max([tuning.BLIND_HEADROOM * float(by_day[-2:][0]), *(p.level for p in peaks)])

    @cached_property
    def _rows(self) -> Floats:
        return np.array(self.weights.T, float, order="C")

    @cached_property
    def _by_minute(self) -> Floats:
        return self.by_minute.astype(float)

    @cached_property
    def _by_hour(self) -> dict[int, list[Occurrence]]:
        hours: dict[int, list[Occurrence]] = {}
        for peak in self.occurrences:
            for hour in range(
                peak.earliest // 60 - 2, (peak.end + OVERRUN_MINUTES + WINDOW_MINUTES) // 60 + 1
            ):
                hours.setdefault(hour, []).append(peak)
        return hours


def _same_regime(window: Stored, minute: int, peak: Occurrence) -> Stored:
    """Keep only the peak's minutes while it lasts, and only the others once it has ended."""
    first = minute - WINDOW_MINUTES + 1
    start, stop = max(0, peak.earliest - first), peak.end + OVERRUN_MINUTES - first
    if start >= WINDOW_MINUTES or stop <= 0:
        return window
    in_peak = window > peak.threshold
    in_peak[:start] = in_peak[stop:] = False
    kept: Stored = window[in_peak == in_peak[-1]]
    return kept[_NEWEST_LAST % len(kept)]
