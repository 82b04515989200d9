"""One TOML table, read key by key, so that every complaint says where it is and what to write."""

import json
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NoReturn

from dynatide.dynamodb.capacity import DAY
from dynatide.errors import InputError

_UNITS = {
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 1),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 60),
    **dict.fromkeys(("d", "day", "days"), DAY),
}
_SPAN = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) *([a-z]+) *", re.ASCII)


def shown(value: object) -> str:
    """A value much as TOML spells it, short and with no control characters."""
    text = json.dumps(value, default=str, ensure_ascii=False)
    if not text.isprintable():
        text = json.dumps(value, default=str)
    return text if len(text) <= 80 else text[:77] + "..."


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower()[:80], by_lower, n=1)
    return f'did you mean "{by_lower[close[0]]}"?' if close else None


class Section:
    def __init__(self, values: dict[str, object], keys: Sequence[str], path: str = "") -> None:
        self.values, self.path = values, path
        for key in values:
            if key not in keys:
                fix = suggestion(key, keys) or "remove it, or move it to the section it is for."
                self.fail(shown(key)[1:-1], f"unknown key; {fix} Here go: {', '.join(keys)}")

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def fail(self, key: str, problem: str) -> NoReturn:
        raise InputError(f"{self.path}{key}: {problem}")

    def refuse(self, key: str, wanted: str) -> NoReturn:
        found = f"found {shown(self.values[key])}" if key in self else "missing"
        self.fail(key, f"{found}; write {wanted}")

    def text(self, key: str, example: str, default: str | None = None) -> str:
        value = self.values.get(key, default)
        if not isinstance(value, str) or not value.strip():
            self.refuse(key, f'text in quotes, such as {key} = "{example}"')
        return value.strip()

    def flag(self, key: str) -> bool:
        value = self.values.get(key, False)
        if not isinstance(value, bool):
            self.refuse(key, "true or false, without quotes")
        return value

    def positive(self, key: str, default: float) -> float:
        value = self.values.get(key, default)
        if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= 1e9:
            self.refuse(key, f"a number above 0, without quotes, such as {key} = {default:g}")
        return value

    def whole(self, key: str, default: int, least: int = 1) -> int:
        value = self.values.get(key, default)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= 10**9:
            self.refuse(key, f"a whole number from {least} to 1000000000, without quotes")
        return value

    def minutes(self, key: str, default: int | None, least: int = 1, most_days: int = 366) -> int:
        if key not in self and default is not None:
            return default
        value = self.values.get(key)
        text = value.strip().lower() if isinstance(value, str) else ""
        spans = _SPAN.findall(text)
        if not spans or _SPAN.sub("", text) or any(unit not in _UNITS for _, unit in spans):
            self.refuse(key, 'a duration in quotes, such as "45m", "3h", "1h30m" or "2d"')
        total = round(sum(float(amount) * _UNITS[unit] for amount, unit in spans), 6)
        if total % 1 or not least <= total <= most_days * DAY:
            self.refuse(key, f'whole minutes, from "{least}m" to "{most_days}d"')
        return int(total)

    def section(self, key: str, keys: Sequence[str], example: str) -> Section:
        values = self.values.get(key, {})
        if not isinstance(values, dict):
            self.refuse(key, f"{key} = {{ {example} }}")
        return Section(values, keys, f"{self.path}{key}.")

    def sections(self, key: str, keys: Sequence[str]) -> list[Section]:
        """An array of tables. Each is named by its `match`, or else by its place, from 1."""
        entries = self.values.get(key, [])
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in entries):
            header = re.sub(r"\[.*?\]+\.", ".", self.path) + key
            self.fail(key, f"must be a list; start each entry with [[{header}]], in two brackets")
        return [
            Section(entry, keys, f"{self.path}{key}[{shown(entry.get('match', place))}].")
            for place, entry in enumerate(entries, 1)
        ]
