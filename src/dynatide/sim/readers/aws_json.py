"""The output of `aws cloudwatch get-metric-data` and `get-metric-statistics`."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dynatide.errors import InputError
from dynatide.sim.readers.choice import choose
from dynatide.sim.readers.numbers import parse_numbers
from dynatide.sim.readers.series import PER_PERIOD, STATISTICS, Hints, Series, statistic_in
from dynatide.sim.readers.times import parse_times

_Points = list[tuple[Any, Any]]  # a time and a value
_CONTENT = re.compile(r"\S")


def read_json(text: str, file: str, hints: Hints, notes: list[str]) -> list[Series]:
    # Pages of one answer repeat an Id, and the last page's status is the one that counts.
    offered: dict[tuple[str, str], Series] = {}
    points: dict[tuple[str, str], _Points] = {}
    try:
        for document in _documents(text, file):
            for series, page in _results(document, file):
                key = series.aliases[0], series.label
                number = offered[key].number if key in offered else len(offered) + 1
                offered[key] = replace(series, number=number, keeps_empty_periods=False)
                points.setdefault(key, []).extend(page)
    except AttributeError, KeyError, TypeError, ValueError, RecursionError:
        raise InputError(
            f"{file} is not the whole output of `aws cloudwatch get-metric-data` or "
            "`get-metric-statistics`. Save it again with --output json and no --query."
        ) from None
    return [
        _filled(series, points[series.aliases[0], series.label], hints, notes)
        for series in choose(list(offered.values()), hints)
    ]


def _documents(text: str, file: str) -> Iterator[Any]:
    """A loop over days, appended to one file or gathered in a list, gives several."""
    end = 0
    while start := _CONTENT.search(text, end):
        try:
            document, end = json.JSONDecoder().raw_decode(text, start.start())
        except json.JSONDecodeError as problem:
            raise InputError(
                f"{file}, line {problem.lineno}: the JSON is broken or cut short "
                f"({problem.msg}). Export it again."
            ) from None
        yield from document if isinstance(document, list) else [document]


def _results(document: Any, file: str) -> Iterator[tuple[Series, _Points]]:
    if "Datapoints" in document:
        found = document["Datapoints"]
        present = [name for name in STATISTICS if all(name in point for point in found)]
        statistic = present[0] if present else "percentile"
        series = Series(file, 0, str(document.get("Label", "")), statistic, ("",), unit=PER_PERIOD)
        yield series, [(point["Timestamp"], point.get(statistic)) for point in found]
        return
    for result in document["MetricDataResults"]:
        label = str(result.get("Label", ""))
        status = str(result.get("StatusCode", "Complete"))
        series = Series(file, 0, label, statistic_in(label), (str(result["Id"]),), status)
        yield series, list(zip(result["Timestamps"], result["Values"], strict=True))


def _filled(series: Series, points: _Points, hints: Hints, notes: list[str]) -> Series:
    def where(i: int) -> str:
        return f"{series}, point {i + 1}"

    return replace(
        series,
        seconds=parse_times([str(time) for time, _ in points], hints, where, notes),
        values=parse_numbers([str(value) for _, value in points], ".", where, notes),
    )
