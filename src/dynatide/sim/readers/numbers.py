"""A column of numbers, with the marks and suffixes that locales and dashboards add."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from dynatide.dynamodb.history import Floats
from dynatide.errors import InputError
from dynatide.sim.readers.series import MAX_VALUE
from dynatide.sim.readers.times import Where

_MISSING = {"", "-", "undefined", "null", "none", "nan", "na", "n/a", "#n/a", "no data"}
_SCALES = {"": 1.0, "k": 1e3, "K": 1e3, "M": 1e6, "Mil": 1e6, "Bil": 1e9}
_GROUPING = r"\s'\u2019"
_NUMBER = re.compile(
    rf"\+?(?P<digits>[.,]?\d(?:[\d.,{_GROUPING}]{{0,40}}\d)?)(?P<power>[eE][-+]?\d{{1,3}})?"
    r"\s?(?P<scale>Mil|Bil|[kKM]|)\s?(?:[a-z]*/s|[rw]ps|ops|[RW]CUs?|units?)?"
)
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # a thousand and something, or one and a bit


def parse_numbers(
    cells: Sequence[str], decimal: str | None, where: Where, notes: list[str]
) -> Floats:
    """NaN for a missing value. With no `decimal`, the cells must show which mark they use."""
    try:
        values = np.array([c or "nan" for c in cells], dtype=float) if decimal == "." else None
    except ValueError:
        values = None
    if values is None:
        values = _formatted(cells, decimal, where, notes)
    if len(bad := np.flatnonzero((values < 0) | (values > MAX_VALUE))):
        raise _not_a_number(cells[bad.item(0)], where(bad.item(0)))
    return values


def _formatted(cells: Sequence[str], decimal: str | None, where: Where, notes: list[str]) -> Floats:
    matches = {}
    for cell in dict.fromkeys(cells):
        if match := _NUMBER.fullmatch(cell):
            matches[cell] = match
        elif cell.lower() not in _MISSING:
            raise _not_a_number(cell, where(cells.index(cell)))
    if any(match["scale"] for match in matches.values()):
        notes.append('Values such as "1.20 K" are rounded. Export unformatted data for exact ones.')

    decimal = decimal or _decimal_mark(match["digits"] for match in matches.values())
    if decimal is None:
        cell = next(cell for cell in matches if "." in cell or "," in cell)
        raise InputError(
            f'{where(cells.index(cell))}: the mark in "{cell}" could set off thousands or '
            "decimals. Name the decimal mark with --decimal . or --decimal ,"
        )
    group = rf"[{_GROUPING}{'.' if decimal == ',' else ','}]"
    shape = re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:{group}\d\d\d?)*{group}\d{{3}})(?:[{decimal}](\d+))?"
    )
    values = {}
    for cell, match in matches.items():
        if not (parts := shape.fullmatch(match["digits"])):
            raise _not_a_number(cell, where(cells.index(cell)))
        whole = re.sub(group, "", parts[1])
        plain = f"{whole}.{parts[2] or 0}{match['power'] or ''}"
        values[cell] = float(plain) * _SCALES[match["scale"]]
    return np.array([values.get(cell, math.nan) for cell in cells])


def _not_a_number(cell: str, place: str) -> InputError:
    return InputError(
        f'{place}: "{cell[:60]}" is not an amount of capacity. Write it like 1200.5, or leave '
        "the cell empty."
    )


def _decimal_mark(numbers: Iterable[str]) -> str | None:
    other = {".": ",", ",": "."}
    unmarked, doubtful = False, []
    for number in numbers:
        marks = re.findall("[.,]", number)
        if not marks:
            unmarked = unmarked or number != "0"
        elif _GROUPED.fullmatch(number):
            doubtful.append(number)
        else:
            return other[marks[-1]] if marks.count(marks[-1]) > 1 else str(marks[-1])
    if not doubtful:
        return "."
    # Decimals are either trimmed or padded. "1,200" is not trimmed, and "310" is not padded.
    if unmarked and any(number.endswith("0") for number in doubtful):
        return other[doubtful[0][-4]]
    return None
