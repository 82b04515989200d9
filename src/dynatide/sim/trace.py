"""A workload to replay, and the CSV files that hold one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dynatide.dynamodb.capacity import DAY, READ, SIDES, WRITE, Capacity
from dynatide.dynamodb.history import Floats, History
from dynatide.policy.forecast.model import RareSteps

_PUBLISHING_MINUTES = 15


@dataclass(frozen=True)
class Trace:
    first_minute: int  # minutes since the Unix epoch
    demand: Floats  # a row a minute: reads, then writes, in units per second; no gaps

    # What is known of the table's past, if it is in an account.
    history: Floats | None = None  # the rows before: CloudWatch shows them, but none is replayed
    rare_steps: RareSteps | None = None  # from before those
    warm: Capacity = Capacity(0, 0)  # its warm throughput

    @property
    def whole(self) -> Floats:
        """The demand with its history."""
        return self.demand if self.history is None else np.vstack([self.history, self.demand])

    @property
    def history_minutes(self) -> int:
        return 0 if self.history is None else len(self.history)

    def from_row(self, row: int) -> Trace:
        """With the rows before this one as its history."""
        history = self.whole[: self.history_minutes + row]
        first_minute, demand = self.first_minute + row, self.demand[row:]
        return replace(self, first_minute=first_minute, demand=demand, history=history)


def stamp(minute: int) -> str:
    return f"{np.datetime64(int(minute), 'm')}:00Z"


def fill_gaps(first_minute: int, demand: Floats, *, idle: bool = False) -> tuple[Trace, list[str]]:
    """Replace NaN, and say so.

    A gap takes the lower of its two neighbours. That carries steady traffic over lost metrics,
    and does not smear a lone job over the idle minutes around it.
    """
    # Rounded, so that a sum divided by its period is the very same number as the rate.
    filled, notes = np.nan_to_num(demand).round(6), []
    for side in (READ, WRITE):
        missing = np.isnan(demand[:, side])
        edges = np.flatnonzero(np.diff(missing, prepend=False, append=False))
        if not len(edges):
            continue
        starts, ends = edges[::2], edges[1::2]
        rule = "They count as idle."
        if not idle and not missing.all():
            # At either end, a short gap has one neighbour. A long one is before or after its life.
            edge = np.where((ends - starts)[[0, -1]] <= _PUBLISHING_MINUTES, np.inf, 0)
            padded = np.concatenate([edge[:1], filled[:, side], edge[1:]])
            levels = np.minimum(padded[starts], padded[ends + 1])
            filled[missing, side] = np.repeat(levels, ends - starts)
            rule = "Each takes the lower of its two neighbours."
            if (missing[[0, -1]] & (edge == 0)).any():
                rule = "A long one at either end counts as idle, and others as the lower neighbour."
        longest = np.argmax(ends - starts)
        notes.append(
            f"{SIDES[side].title()}s have gaps in {missing.sum():,} of {len(missing):,} minutes; "
            f"the longest is {(ends - starts)[longest]:,} min from "
            f"{stamp(first_minute + starts.item(longest))}. {rule}"
        )
    return Trace(first_minute, filled), notes


def from_history(
    history: History, units_per_request: tuple[float, float] = (1, 1)
) -> tuple[Trace, list[str]] | None:
    """Demand is what was served plus what was throttled. None if CloudWatch has nothing."""
    known = np.flatnonzero(~np.isnan(history.served).all(axis=1))
    if not len(known):
        return None
    # Before its first datapoint it may not have existed. After its last it is idle, or unpublished.
    unpublished = len(history.served) - known[-1] <= _PUBLISHING_MINUTES
    span = slice(known[0], known[-1] + 1 if unpublished else None)
    throttles = history.throttles[span]
    served, notes = fill_gaps(history.first_minute + int(known[0]), history.served[span])
    if throttles.any():
        notes.append(
            f"{60 * throttles.sum():,.0f} throttle events count as one request of demand each."
        )
    return Trace(served.first_minute, served.demand + throttles * units_per_request), notes


def csv_lines(first_minute: int, columns: Mapping[str, Floats]) -> Iterator[str]:
    """A header and a row a minute. With columns `read` and `write`, this is a trace."""
    yield f"timestamp,{','.join(columns)}\n"
    values = np.column_stack(list(columns.values()))
    row = "%s:00Z" + ",%.12g" * len(columns) + "\n"
    for start in range(0, len(values), DAY):
        day = values[start : start + DAY]
        minutes = (first_minute + start + np.arange(len(day))).astype("datetime64[m]")
        yield from map(row.__mod__, zip(minutes.astype(str).tolist(), *day.T.tolist(), strict=True))
