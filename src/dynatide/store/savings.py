"""The state table's items for `dynatide savings`: periods, and each one's months of usage."""

import time
from typing import Any, NamedTuple

from msgspec import Struct

from dynatide.dynamodb.capacity import Capacity
from dynatide.dynamodb.usage import KEPT_MONTHS, MonthUsage, Source, month_of, month_start
from dynatide.errors import CorruptRecordError, DynatideError
from dynatide.store import codec
from dynatide.store.state_table import Store

VERSION = 1


class Period(Struct, omit_defaults=True):
    """An unbroken span of minutes in which Dynatide had a table, and how far it is recorded."""

    table: str
    start: int
    recorded: int  # the first minute that is not
    end: int | None = None
    table_id: str = ""
    setup: str = ""  # the earlier one, as `Setup.dump` writes it
    source: Source = "adopted"
    adopted_at: float = 0.0  # of the saved setup that it accounts for
    modelled: dict[str, Capacity] = {}  # what the earlier setup holds at `recorded`, by index
    # As the table was last seen. The table itself is under "".
    deleted: bool = False
    on_demand: bool = False
    table_class: str = "standard"
    removed: dict[str, int | None] = {}  # each index, and when it was found gone
    reserved: dict[str, Capacity] = {}
    tags: dict[str, str] = {}


class Kept[T](NamedTuple):
    value: T
    revision: Any = None


class OvertakenError(DynatideError):
    """Another run is writing the same record."""


class SavingsStore:
    """An item that cannot be read is named in `unreadable`, and is never overwritten."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.unreadable: dict[str, str] = {}  # a sentence for each table

    def periods(self) -> list[Kept[Period]]:
        return self._read("savings", Period)

    def month(self, month: str) -> list[Kept[MonthUsage]]:
        return self._read(f"savings#{month}", MonthUsage)

    def save_period(self, period: Period, revision: Any) -> Any:
        """One that has ended shows that its adoption is accounted for, so it is kept as long."""
        month = month_of(int(time.time() // 60))
        return self._write("savings", period, revision, month, expires=bool(period.end))

    def save_month(self, month: str, usage: MonthUsage, revision: Any) -> Any:
        return self._write(f"savings#{month}", usage, revision, month, expires=True)

    def _read[T](self, pk: str, kind: type[T]) -> list[Kept[T]]:
        found = []
        for sk, (data, revision) in self._store.blobs(pk).items():
            table = sk.partition("#")[0]
            try:
                with codec.reading(f"savings record of {table or 'the stack'}"):
                    found.append(Kept(codec.unpack(VERSION, kind, data), revision))
            except CorruptRecordError as problem:
                self.unreadable[table] = f"The state table's item {pk}, {sk} is an {problem}."
        return found

    def _write(
        self, pk: str, value: Period | MonthUsage, revision: Any, month: str, expires: bool
    ) -> Any:
        expiry = 60 * month_start(month, KEPT_MONTHS + 1) if expires else None
        sk, data = f"{value.table}#{value.start}", codec.pack(VERSION, value)
        if revision := self._store.save_blob(pk, sk, data, revision, expiry):
            return revision
        raise OvertakenError(f"Another run is recording the savings of {value.table}.")
