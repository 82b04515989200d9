"""`dynatide history` as text, as JSON and as a page."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from dynatide.advisor.wording import duration
from dynatide.cli.output import paragraph, print_table, say
from dynatide.dynamodb.activity import SAMPLE_MINUTES, Activity
from dynatide.dynamodb.capacity import DAY, READ, SIDES, WRITE
from dynatide.dynamodb.history import Floats
from dynatide.dynamodb.tables import Key
from dynatide.operations.history import Event, TableHistory
from dynatide.policy.decision import Action
lazy from dynatide.advisor.report import render  # the template engine is slow to load
lazy from dynatide.advisor.report.chart import Chart, Line, Note

_ROW_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, DAY, 2 * DAY, 4 * DAY, 8 * DAY)
_MOST_ROWS, _MOST_EVENTS, _MOST_EXPLAINED = 12, 5, 3  # so that it fits on a screen
_MOST_POINTS = 22_000
_DEMAND = "Demand is what was served, plus one unit for each throttle event."


class View(NamedTuple):
    history: TableHistory
    at: int | None  # the minute to explain
    zone: ZoneInfo

    def clock(self, seconds: float) -> str:
        """With its date, unless that is the date of the moment in question."""
        anchor = self.history.first_minute if self.at is None else self.at
        moment, day = (datetime.fromtimestamp(t, self.zone) for t in (seconds, 60 * anchor))
        one_day = moment.date() == day.date() and self.minutes <= DAY
        return f"{moment:%H:%M}" if one_day else f"{moment:%b %d %H:%M}"

    @property
    def minutes(self) -> int:
        return self.history.end_minute - self.history.first_minute

    @property
    def span(self) -> str:
        edges = self.history.first_minute, self.history.end_minute
        first, end = (datetime.fromtimestamp(60 * minute, self.zone) for minute in edges)
        until = f"{end:%H:%M}" if first.date() == end.date() else f"{end:%a %F %H:%M}"
        offsets = " then ".join(dict.fromkeys(f"UTC{t.isoformat()[-6:]}" for t in (first, end)))
        zone = self.zone.key + f" ({offsets})" * (self.zone.key != "UTC")
        return f"{first:%a %F %H:%M} to {until}, {zone}"

    def _in_question(self, key: Key) -> Activity:
        found = self.history.activity[key]
        return found if self.at is None else found.between(self.at, self.at + 1)

    def state(self, key: Key) -> str:
        """A sentence about the minute in question, or else about the whole span."""
        found = self._in_question(key)
        demand, held = _peak(found), found.capacity[~np.isnan(found.capacity[:, 0])]
        text, known = "Its demand is unknown", not np.isnan(demand).all()
        if known:
            verb = "peaked at" if self.at is None else "was"
            read, write = map(_number, demand)
            text = f"Demand {verb} {read} read and {write} write units"
        if held.any():
            read, write = (_range(held[held[:, 0] > 0, side]) for side in (READ, WRITE))
            text += f", with capacity for {read} and {write}"
        if minutes := int(found.on_demand.sum()):
            text += ", on-demand" + (f" for {duration(minutes)}" if held.any() else "")
        events = zip(60 * found.throttles.sum(axis=0), SIDES, strict=True)
        counts = " and ".join(f"{_number(count)} {side}" for count, side in events if count)
        if counts:
            return f"{text}. There were {counts} throttle events."
        indexes = [other for other in self.history.activity if other.index and not key.index]
        if short := [str(k) for k in indexes if self._in_question(k).throttles[:, WRITE].any()]:
            return f"{text}. Its writes were held back by throttling on {', '.join(short)}."
        return f"{text}.{' Nothing was throttled.' * known}"

    def reasons(self, key: Key) -> list[Event]:
        """The decisions behind the minute in question, or behind the start of the span."""
        if self.at is None:
            return self.history.explaining(key, 60 * self.history.first_minute)
        made = [e for e in self.history.events if e.key == key and e.at // 60 == self.at]
        in_force = self.history.explaining(key, 60 * self.at)
        return [*(in_force[-1:] if any(e.applied for e in made) else in_force), *made]

    def sentence(self, event: Event) -> str:
        return f"{self.clock(event.at)} {event.label}: {event.detail}"


def stamp(seconds: float, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(seconds, zone).isoformat(timespec="seconds")


def _demand(found: Activity) -> Floats:
    return found.served + found.throttles


def _peak(found: Activity) -> Floats:
    return np.asarray(np.fmax.reduce(_demand(found)))


def _number(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def _range(values: Floats) -> str:
    return "-".join(dict.fromkeys(f"{units:,.0f}" for units in (values.min(), values.max())))


def show(view: View, index: str | None, every_event: bool) -> None:
    history = view.history
    say(f"{history.table}, {view.span}")
    say()
    if view.at is not None:
        say(f"At {view.clock(60 * view.at)}")
    throttled = [key for key, found in history.activity.items() if found.throttles.any()]
    listed = Key(history.table, index) if index or not throttled else throttled[0]
    changed = (event.key for event in history.events if event.applied)
    telling = [*dict.fromkeys([listed, *throttled, *changed, *history.activity])]
    shown = set()
    for key in history.activity:
        paragraph(f"{key}: {view.state(key)}")
        for event in view.reasons(key) if every_event or key in telling[:_MOST_EXPLAINED] else ():
            shown.add(event)
            paragraph("Before this, " * (view.at is None) + view.sentence(event), indent="  ")
    say()
    headings = ("Peak reads", "Capacity", "Peak writes", "Capacity", "Throttle events", "")
    print_table([str(listed), *headings], _rows(view, history.activity[listed]))

    events = [event for event in history.events if event not in shown]
    chosen = events if every_event else _most_telling(events, view.at)
    if events:
        say()
        left = len(events) - len(chosen)
        say("Other decisions" + f" (--all lists {left:,} more)" * bool(left))
    for event in chosen:
        index = f"{event.key.index} " if event.key.index else ""
        paragraph(view.sentence(event).replace(event.label, index + event.label, 1), indent="  ")
    if notes := _notes(view):
        say()
        paragraph(" ".join(notes))


def _most_telling(events: list[Event], at: int | None) -> list[Event]:
    """Changes before holds, and then the nearest to the moment, or else the latest."""
    ranked = sorted(events, key=lambda e: (not e.applied, abs(e.at - 60 * at) if at else -e.at))
    return sorted(ranked[:_MOST_EVENTS], key=lambda event: event.at)


def _rows(view: View, found: Activity) -> Iterator[list[str]]:
    first, end = view.history.first_minute, view.history.end_minute
    size = next(n for n in _ROW_MINUTES if n >= found.step and n * _MOST_ROWS >= view.minutes)
    offset = datetime.fromtimestamp(60 * first, view.zone).utcoffset()
    aligned = first - (first + (int(offset.total_seconds()) // 60 if offset else 0)) % min(
        size, DAY
    )
    for start in range(aligned, end, size):
        part = found.between(max(start, first), min(start + size, end))
        cells = [view.clock(60 * part.first_minute)]
        for side, peak in enumerate(_peak(part)):
            held = part.capacity[part.capacity[:, 0] > 0, side]
            modes = [_range(held)] if len(held) else []
            cells += [
                _number(peak),
                ", ".join(modes + ["on-demand"] * bool(part.on_demand.any())) or "-",
            ]
        marked = view.at is not None and start <= view.at < start + size
        yield [*cells, _number(60 * part.throttles.sum()), "<" * marked]


def _notes(view: View) -> list[str]:
    history = view.history
    notes = [_DEMAND] * any(found.throttles.any() for found in history.activity.values())
    if not (history.notes or history.earlier or history.events):
        notes.append("No decision is on record by then. Perhaps no rule matched the table.")
    return notes + history.notes


def as_json(view: View) -> dict[str, object]:
    history, zone = view.history, view.zone

    def event(found: Event) -> dict[str, object]:
        units = {name: getattr(found, name)._asdict() for name in ("before", "capacity")}
        fields = {name: getattr(found, name) for name in ("action", "reason", "applied", "detail")}
        return {"at": stamp(found.at, zone), "index": found.key.index, **fields, **units}

    def part(key: Key, found: Activity) -> dict[str, object]:
        starts = np.arange(history.first_minute, history.end_minute)
        rows = np.flatnonzero((starts % found.step == 0) | (starts == starts[0]))

        def sides(values: Floats) -> dict[str, list[float | None]]:
            listed = np.where(np.isnan(values), None, values.round(3))[rows]  # type: ignore[call-overload]
            return dict(zip(SIDES, listed.T.tolist(), strict=True))

        modes = np.where(found.on_demand, "on-demand", "provisioned").astype(object)
        modes[np.isnan(found.capacity[:, 0])] = None
        return {
            "index": key.index,
            "summary": view.state(key),
            "reasons": [*map(event, view.reasons(key))],
            "step_minutes": found.step,
            "times": [stamp(60 * minute, zone) for minute in starts[rows].tolist()],
            "billing_mode": modes[rows].tolist(),
            "demand": sides(_demand(found)),
            "served": sides(found.served),
            "capacity": sides(np.where(found.on_demand[:, None], np.nan, found.capacity)),
            "throttle_events_per_second": sides(found.throttles),
        }

    return {
        "table": history.table,
        "timezone": zone.key,
        "since": stamp(60 * history.first_minute, zone),
        "at": view.at and stamp(60 * view.at, zone),
        "until": stamp(60 * history.end_minute, zone),
        "resources": [part(key, found) for key, found in history.activity.items()],
        "decisions": [*map(event, history.events)],
        "notes": _notes(view),
    }


def page(view: View, history: TableHistory) -> str:
    """The charts show `history`, which has the whole of each UTC day, as decreases are counted."""
    first = history.first_minute

    def chart(key: Key, found: Activity) -> str:
        events = [event for event in (*history.earlier, *history.events) if event.key == key]
        held = found.capacity
        lowered = (np.diff(held, axis=0) < 0).any(axis=1) & (held[1:, 0] > 0)
        return Chart(
            first,
            _demand(found),
            found.throttles,
            [Line("dynatide", "Capacity", held, found.on_demand)],
            decisions=[Note(int(e.at // 60) - first, _action(e), e.detail) for e in events],
            decreases=(np.flatnonzero(lowered) + 1).tolist()
            if found.step <= SAMPLE_MINUTES
            else None,
            timezone=view.zone.key,
            view=(view.history.first_minute - first, view.history.end_minute - first),
            step=-(-len(held) // _MOST_POINTS),
            moment=None if view.at is None else view.at - first,
        ).pack()

    charts = {key: chart(key, history.activity[key]) for key in view.history.activity}
    return render(
        "history.html", view=view, charts=charts, notes=dict.fromkeys([_DEMAND, *_notes(view)])
    )


def _action(event: Event) -> str:
    """The chart has its own words for the four actions."""
    words = event.label.partition(" (")[0]
    return words if words in tuple(Action) else words.capitalize()
