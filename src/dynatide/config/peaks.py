"""Declared peaks as windows of time, worked out afresh from the clock on every call.

A window is a floor under capacity, and overlapping windows take the highest on each side. Its
length is elapsed time. Clock changes follow Debian's cron: a start in a skipped hour moves to the
first minute after the gap, and one in a repeated hour happens once, the first time. A schedule
whose hour or minute is a wildcard simply follows the clock as it runs.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from dynatide.config.settings import Peak
from dynatide.dynamodb.capacity import DAY, Capacity

_NOTHING = Capacity(0, 0)
_LONGEST_CLOCK_CHANGE = 180  # minutes
_DAYS_AHEAD = 8  # every weekday
_EVERY_WEEK = re.compile(r"\s\*\s+\*\s+[^\s#L]+\s*$")  # any date and month, and no nth weekday


def declared(peaks: tuple[Peak, ...], first_minute: int, last_minute: int) -> Capacity:
    """The highest capacity of any window that touches these minutes, both included."""
    if not peaks:
        return _NOTHING
    read = write = 0
    for day in range(first_minute // DAY, last_minute // DAY + 1):
        minutes, levels = steps(peaks, day)
        first = bisect_right(minutes, first_minute, 1) - 1
        for level in levels[first : bisect_right(minutes, last_minute)]:
            if level[0] > read:
                read = level[0]
            if level[1] > write:
                write = level[1]
    return Capacity(read, write) if read or write else _NOTHING


def next_window(peaks: tuple[Peak, ...], minute: int) -> tuple[int, Peak] | None:
    """The first window that starts at or after this minute."""
    upcoming = [(s, p) for p in peaks if (s := next(_starts(p, minute), None)) is not None]
    return min(upcoming, key=lambda window: window[0], default=None)


def not_weekly(peaks: tuple[Peak, ...]) -> tuple[Peak, ...]:
    """Those that some weeks have more of than others."""
    return tuple(peak for peak in peaks if not _EVERY_WEEK.search(peak.cron or ""))


@lru_cache(maxsize=4096)
def current(peaks: tuple[Peak, ...], minute: int) -> tuple[Peak, ...]:
    """Those with a window that has not ended."""
    return tuple(peak for peak in peaks if next_window((peak,), minute - peak.minutes + 1))


@lru_cache(maxsize=4096)
def sample_days(peaks: tuple[Peak, ...], minute: int) -> list[int]:
    """Days that show these peaks at work: the coming week, and each one's next window."""
    starts = {window[0] // DAY for peak in peaks if (window := next_window((peak,), minute))}
    soon = range(minute // DAY, minute // DAY + _DAYS_AHEAD) if peaks else ()
    return sorted({*starts, *soon})


def utc(minute: int) -> datetime:
    return datetime.fromtimestamp(60 * minute, UTC)


@lru_cache(maxsize=16_384)
def steps(peaks: tuple[Peak, ...], day: int) -> tuple[tuple[int, ...], tuple[Capacity, ...]]:
    """One UTC day's floor: its first minute and each one at which it changes, and the levels."""
    midnight = day * DAY
    sides = [0] * DAY, [0] * DAY
    edges = {0}
    for peak in peaks:
        painted = 0
        starts = _starts(peak, midnight - peak.minutes + 1)
        for start in takewhile(lambda minute: minute < midnight + DAY, starts):
            begin, painted = (
                max(painted, start - midnight),
                min(DAY, start + peak.minutes - midnight),
            )
            edges.update((begin, painted % DAY))
            for side, units in zip(sides, peak.capacity, strict=True):
                side[begin:painted] = [max(units, other) for other in side[begin:painted]]
            if painted == DAY:
                break
    changes = [m for m in sorted(edges) if not m or any(s[m] != s[m - 1] for s in sides)]
    return (
        tuple(midnight + m for m in changes),
        tuple(Capacity(sides[0][m], sides[1][m]) for m in changes),
    )


def _starts(peak: Peak, first_minute: int) -> Iterator[int]:
    times: Iterator[datetime]
    if peak.cron is None:
        times = iter([peak.start] if peak.start else [])
    else:
        # From a little earlier, since a start that a clock change moves may cross `first_minute`.
        since = 60 * (first_minute - _LONGEST_CLOCK_CHANGE)
        times = CronSim(peak.cron, datetime.fromtimestamp(since, ZoneInfo(peak.timezone)))
    return (minute for time in times if (minute := int(time.timestamp()) // 60) >= first_minute)
