"""A column of times, as exports write them and spreadsheets rewrite them."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from dynatide.errors import InputError
from dynatide.sim.readers.series import Hints

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"(?:(?:T|,?\s+)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?)"
    r"\s?(Z|UTC|GMT|(?:UTC|GMT)?[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d{1,16}(?:[.,]\d+)?(?:E\+?\d{1,3})?", re.IGNORECASE)
_ROUNDED = re.compile(r"\d[.,]?\d{0,6}E\+?\d+", re.IGNORECASE)  # too few digits for minutes
_EPOCH = date(1970, 1, 1)
_SPREADSHEET_EPOCH = (_EPOCH - date(1899, 12, 30)).days

Where = Callable[[int], str]  # names the place of a cell, for a message


def is_time(cell: str) -> bool:
    return bool(_STAMP.fullmatch(cell)) or _from_number(cell) is not None


def parse_times(
    cells: Sequence[str], hints: Hints, where: Where, notes: list[str]
) -> NDArray[np.int64]:
    """Unix seconds for each cell."""
    days: list[str] = []  # dates are settled together, since one alone can be ambiguous
    seconds: list[int] = []
    zoned: list[bool] = []
    for row, cell in enumerate(cells):
        if stamp := _STAMP.fullmatch(cell):
            day, clock, zone = stamp.groups()
            second = _clock(clock, zone)
            read = None if second is None else (second, zone is not None)
        else:
            day, read = "", _from_number(cell)
        if read is None:
            raise InputError(
                f'{where(row)}: "{cell[:60]}" is not a time. Write it like 2026-12-01T09:00:00Z.'
            )
        days.append(day)
        seconds.append(read[0])
        zoned.append(read[1])

    if cells and all(_ROUNDED.fullmatch(cell) for cell in cells):
        raise InputError(
            f'{where(0)}: a spreadsheet has rounded the time to "{cells[0]}". Use the original '
            "export, or format that column as a whole number and save it again."
        )
    times = _with_dates(days, np.array(seconds, dtype=np.int64), hints, where)
    local = ~np.array(zoned, dtype=bool)
    if local.any():
        if hints.timezone is None:
            notes.append("Times with no zone were read as UTC. If they are local, pass --timezone.")
        else:
            times[local] = _to_utc(times[local].tolist(), hints.timezone)
    return times


def _from_number(cell: str) -> tuple[int, bool] | None:
    """Seconds, and whether they are known to be UTC. Each form's range is 1990 to 2100."""
    if not _NUMBER.fullmatch(cell):
        return None
    value = float(cell.replace(",", "."))
    if 32_874 <= value <= 73_051:
        return round((value - _SPREADSHEET_EPOCH) * 86_400), False
    for per_second in (1, 1000):
        if 631_152_000 <= value / per_second <= 4_102_444_800:
            return round(value / per_second), True
    return None


@cache
def _clock(clock: str | None, zone: str | None) -> int | None:
    hour, minute, second = [*map(int, re.findall(r"\d+", clock or "")), 0, 0, 0][:3]
    if hour > 23 or minute > 59 or second > 59:
        return None
    if clock and clock[-1] in "mM":
        hour = hour % 12 + (12 if clock[-2] in "pP" else 0)
    if offset := re.search(r"([-+])(\d\d):?(\d\d)?", zone or ""):
        minute -= int(offset[1] + "1") * (60 * int(offset[2]) + int(offset[3] or 0))
    return 3600 * hour + 60 * minute + second


def _day_number(text: str, order: str) -> int | None:
    if not text:
        return 0
    parts = re.findall(r"\d+|[a-z]+", text.lower())
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0].isalpha():
        order = "mdy"
    elif parts[1].isalpha() or "." in text:
        order = "dmy"
    field = {
        name: int(part) if part.isdigit() else _MONTHS.index(part[:3]) + 1
        for name, part in zip(order, parts, strict=True)
    }
    if field["y"] < 100:
        field["y"] += 1900 if field["y"] >= 70 else 2000
    try:
        return (date(field["y"], field["m"], field["d"]) - _EPOCH).days
    except ValueError:
        return None


def _with_dates(
    days: list[str], seconds: NDArray[np.int64], hints: Hints, where: Where
) -> NDArray[np.int64]:
    readings, failures = [], []
    for order in [hints.date_order] if hints.date_order else ["dmy", "mdy"]:
        numbers = {day: _day_number(day, order) for day in dict.fromkeys(days)}
        if bad := [day for day, number in numbers.items() if number is None]:
            failures.append(days.index(bad[0]))
        else:
            readings.append(seconds + 86_400 * np.array([numbers[d] for d in days], dtype=np.int64))
    if not readings:
        row = max(failures)
        raise InputError(f'{where(row)}: "{days[row]}" is not a date. Write it like 2026-12-01.')
    differ = np.flatnonzero(readings[0] != readings[-1])
    if not len(differ):
        return readings[0]
    # Metrics run on through midnight. Read in the wrong order, they jump by a month there.
    unbroken = [times for times in readings if np.diff(np.sort(times)).max(initial=0) <= 86_400]
    if len(unbroken) == 1:
        return unbroken[0]
    raise InputError(
        f'{where(differ.item(0))}: "{days[differ[0]]}" could have the day or the month first. '
        "Pass --date-order dmy or --date-order mdy."
    )


def _to_utc(wall_seconds: list[int], zone: ZoneInfo) -> list[int]:
    """When clocks go back an hour occurs twice, and only the rows' order tells which is which."""
    step = 1 if wall_seconds[0] <= wall_seconds[-1] else -1
    epoch = datetime(1970, 1, 1, tzinfo=zone)
    found: list[int] = []
    for second in wall_seconds[::step]:
        wall = epoch + timedelta(seconds=second)
        moment = int(wall.timestamp())
        if found and moment <= found[-1]:
            moment = max(moment, int(wall.replace(fold=1).timestamp()))
        found.append(moment)
    return found[::step]
