"""Capacity and time, in the units that the whole product uses."""

from typing import NamedTuple

READ, WRITE = 0, 1
SIDES = ("read", "write")

DAY = 1440  # minutes. A bare "minute" counts from the Unix epoch; "now" is Unix seconds.
WEEK = 7 * DAY
HISTORY_MINUTES = 14 * DAY

TABLE_QUOTA = 40_000  # AWS's default for one table or GSI, on each side
ACCOUNT_QUOTA = 80_000
DOCUMENTED_BURST_MINUTES = 5.0  # of unused capacity that AWS says it keeps, at best

# Only the ratio steers decisions, and it is the same in every Region and table class.
UNIT_HOUR_DOLLARS = (0.00013, 0.00065)


class Capacity(NamedTuple):
    """Provisioned units per second."""

    read: int
    write: int


def in_words(capacity: Capacity) -> str:
    return f"{capacity.read} read and {capacity.write} write units"


def hourly_dollars(read: float, write: float) -> float:
    return read * UNIT_HOUR_DOLLARS[READ] + write * UNIT_HOUR_DOLLARS[WRITE]
