"""Weekly and monthly peaks, which 14 days of history are too short to be sure of.

Each model passes its rare, large steps on to the next, so they are remembered for over a year. The
first model takes them from CloudWatch's coarser history.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from dynatide.dynamodb.capacity import DAY, WEEK
from dynatide.policy import tuning
from dynatide.policy.forecast.recurring import (
    CLOCKS,
    Occurrence,
    Step,
    is_fluke,
    like_sized,
    typical_occurrence,
)

MONTH = 30 * DAY
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def rare_steps(steps: Sequence[Step]) -> tuple[Step, ...]:
    """The largest of those that do not come on most days, oldest first."""
    large = [step for step in steps if step.large]
    starts, sizes = np.array([s.start for s in large], int), np.array([s.size for s in large])
    apart = starts[:, None] - starts
    same_time = abs((apart + DAY // 2) % DAY - DAY // 2) <= tuning.PHASE_TOLERANCE_MINUTES
    that_week = (same_time & like_sized(sizes) & (abs(apart) < WEEK - DAY // 2)).sum(axis=1)
    rare = [s for s, n in zip(large, that_week, strict=True) if n <= tuning.RARE_OCCURRENCES]
    return tuple(sorted(sorted(rare, key=lambda step: -step.size)[: tuning.STEPS_REMEMBERED]))


def find_calendar_peaks(
    steps: Sequence[Step], history: range, until: int, caution: float, known: Sequence[Occurrence]
) -> list[Occurrence]:
    """Those due from the last day of `history` to `until`, other than the ones already `known`."""
    if not steps:
        return []
    candidates = [
        peak
        for zone in CLOCKS
        for peak in _on_clock(ZoneInfo(zone), steps, history, until, caution)
    ]
    found: list[Occurrence] = []
    for peak in sorted(candidates, key=lambda peak: -peak.seen):
        if not any(_same(peak, other) for other in (*known, *found)):
            found.append(peak)
    return found


def _on_clock(
    zone: ZoneInfo, steps: Sequence[Step], history: range, until: int, caution: float
) -> Iterator[Occurrence]:
    starts = np.array([_local(step.start, zone) for step in steps])
    alike = like_sized(np.array([step.size for step in steps]))
    weekly = (
        alike & (abs(abs(starts[:, None] - starts) - WEEK) <= tuning.PHASE_TOLERANCE_MINUTES)
    ).any(axis=1)
    now = _local(history.stop, zone)
    days = np.arange(starts[0] // DAY, until // DAY + 2)
    for period, keys in _schedules(days):
        for due in days[(days >= now // DAY - 1) & (keys >= 0)].tolist():
            turns = days[(keys == keys[due - days[0]]) & (days < due)]
            on_turns = np.isin(starts // DAY, turns) & (~weekly | (period == WEEK))
            # Turns may have been skipped, so any of the last few can show the time.
            for anchor in np.flatnonzero(
                on_turns & np.isin(starts // DAY, turns[-tuning.MISSES :])
            ):
                offsets = (starts - starts[anchor] + DAY // 2) % DAY - DAY // 2
                near = abs(offsets) <= tuning.PHASE_TOLERANCE_MINUTES
                members = np.flatnonzero(on_turns & alike[anchor] & near)
                since = np.count_nonzero(turns >= starts[members[0]] // DAY)
                hits = len(set(starts[members] // DAY))
                if hits < tuning.CALENDAR_ATTENDANCE * since:
                    continue
                if is_fluke(
                    offsets[members], int(alike[anchor].sum()), hits, int(since), len(history)
                ):
                    continue
                seen = [steps[n] for n in members.tolist()]
                peak = typical_occurrence(seen, offsets[members].tolist(), period, caution)
                start = _utc(due * DAY + int(starts[anchor]) % DAY, zone)
                yield replace(peak, earliest=start + peak.earliest, latest=start + peak.latest)


def _schedules(days: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each way that people schedule, as a key for each day. Days with one key are turns of one
    schedule, and a negative key is never a turn."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    first = months.astype("datetime64[D]")
    following = (months + np.timedelta64(1, "M")).astype("datetime64[D]")
    day, left, weekday = (
        (dates - first).astype(int),
        (following - dates).astype(int),
        (days + 3) % 7,
    )
    first_workday = dates == np.busday_offset(first, 0, roll="forward")
    last_workday = dates == np.busday_offset(following, -1, roll="forward")
    return [
        (WEEK, weekday),
        (MONTH, day),
        (MONTH, np.where(left == 1, 0, -1)),
        (MONTH, 7 * (day // 7) + weekday),  # such as the second Tuesday
        (MONTH, np.where(left <= 7, weekday, -1)),  # or the last Friday
        (MONTH, np.select([first_workday, last_workday], [0, 1], -1)),
    ]


def _same(peak: Occurrence, other: Occurrence) -> bool:
    overlap = peak.earliest <= other.latest and other.earliest <= peak.latest
    return overlap and peak.level < tuning.ABRUPT * other.level


def _local(minute: int, zone: ZoneInfo) -> int:
    offset = datetime.fromtimestamp(60 * minute, zone).utcoffset() or timedelta()
    return minute + offset // timedelta(minutes=1)


def _utc(local: int, zone: ZoneInfo) -> int:
    return int((_EPOCH + timedelta(minutes=local)).replace(tzinfo=zone).timestamp()) // 60
