"""The side table that says which keys have writes in the buffer.

It is on-demand, so it takes writes while the user's table cannot, and its rows never show up in
the user's reads. A marker's sort key is `<state>#<write id>`, and the states sort in this order:

    abandoned  from version 1: its message is late, so it holds nothing back
    dead       dead-lettered, and no write has reached the key since
    live       queued, or about to be
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Literal

import msgspec
from botocore.exceptions import ClientError

from dynatide.buffer import failures
from dynatide.buffer.attempt import Json, allow_attempts, attempt
from dynatide.buffer.message import RETENTION_DAYS, VERSION
from dynatide.buffer.names import marker_table_name
from dynatide.buffer.patience import Patience

# Unlike any name in a user's update, which `rehearse` runs against this table.
PARTITION_KEY = "dynatide_group"
SORT_KEY = "dynatide_write"
EXPIRES = "expires"
PAGE_ROWS = 50

_BATCH_ROWS = 25
_RETRY_SECONDS = 0.3


class Marker(msgspec.Struct, frozen=True, omit_defaults=True):
    group: str
    state: Literal["abandoned", "dead", "live"]
    id: str
    version: int = 1
    partition: str = ""  # names the item's partition key, for queries
    position: int = 0  # a dead letter's place among those of its key
    cancelled_by: frozenset[str] = frozenset()  # while anyone has, its write is not applied

    @classmethod
    def live(cls, group: str, write_id: str, partition: str) -> Marker:
        return cls(group, "live", write_id, VERSION, partition)

    @property
    def key(self) -> Json:
        return row_key(self.group, f"{self.state}#{self.id}")

    @property
    def holds_key(self) -> bool:
        return self.state == "live" and not self.cancelled_by


class Markers:
    def __init__(self, client: Any, table: str) -> None:
        allow_attempts(client)
        self._client = client
        self.name = marker_table_name(table)

    def add(self, markers: Iterable[Marker]) -> None:
        """Not repeated after a lost reply: a straggler could bring back a spent marker."""
        self._write([{"PutRequest": {"Item": _row(marker)}} for marker in markers], repeat=False)

    def remove(self, markers: Iterable[Marker]) -> None:
        self._write([{"DeleteRequest": {"Key": marker.key}} for marker in markers], repeat=True)

    def cancel(self, marker: Marker, by: str) -> bool:
        """False if the marker has gone, which means that the drain has dealt with its write."""
        return self._change_cancellers(marker, "ADD", by)

    def restore(self, marker: Marker, by: str) -> None:
        self._change_cancellers(marker, "DELETE", by)

    def spending(self, marker: Marker) -> Json:
        """A transaction's step that removes the marker, or fails if it is gone or cancelled."""
        condition = f"attribute_exists({SORT_KEY}) AND attribute_not_exists(cancelled_by)"
        return {"Delete": self.removing(marker)["Delete"] | {"ConditionExpression": condition}}

    def removing(self, marker: Marker) -> Json:
        return {"Delete": {"TableName": self.name, "Key": marker.key}}

    def of_key(self, group: str, up_to: str = "~") -> Iterator[Marker]:
        """Read as they are needed, since a hot key can have thousands. `up_to` is a write id."""
        return _markers(self._pages("Query", self._query(group, "<=", f"live#{up_to}")))

    def of_table(self) -> Iterator[Marker]:
        return _markers(self._pages("Scan", {}))

    def read(self, name: str) -> Json | None:
        """A row that is not a marker, in plain values. Writers have always been granted Query."""
        return next(map(_plain, self._pages("Query", self._query(name, "=", name))), None)

    def update(self, key: Json, expression: str, condition: str, values: Json) -> bool:
        """False if the condition does not hold."""
        request = {"Key": key, "UpdateExpression": expression, "ConditionExpression": condition}
        return self._update(request | {"ExpressionAttributeValues": values})

    def rehearse(self, group: str, update: Json) -> None:
        """Have DynamoDB check an update's expression, on a condition that never holds."""
        never = f"attribute_exists({PARTITION_KEY})"
        self._update(update | {"Key": row_key(group, "rehearsal"), "ConditionExpression": never})

    def claim(self, duty: str, now: float, period: int) -> bool:
        """True for one caller in each period."""
        return self.update(
            row_key(duty, duty),
            f"SET {EXPIRES} = :end",
            f"attribute_not_exists({EXPIRES}) OR {EXPIRES} <= :now",
            {":now": {"N": str(int(now))}, ":end": {"N": str(int(now) + period)}},
        )

    def discard(self, markers: Iterable[Marker]) -> None:
        """Remove markers that do no harm if they stay."""
        with suppress(*failures.AWS_ERRORS):
            self.remove(markers)

    def _change_cancellers(self, marker: Marker, verb: str, by: str) -> bool:
        exists = f"attribute_exists({SORT_KEY})"
        return self.update(marker.key, f"{verb} cancelled_by :by", exists, {":by": {"SS": [by]}})

    def _update(self, request: Json) -> bool:
        try:
            self._call("UpdateItem", request | {"TableName": self.name})
        except ClientError as error:
            if failures.code(error) != "ConditionalCheckFailedException":
                raise
            return False
        return True

    def _write(self, requests: list[Json], repeat: bool) -> None:
        for start in range(0, len(requests), _BATCH_ROWS):
            left: Any = {self.name: requests[start : start + _BATCH_ROWS]}
            patience = Patience(_RETRY_SECONDS)
            while left := self._call("BatchWriteItem", {"RequestItems": left}, repeat).get(
                "UnprocessedItems"
            ):
                if not patience.wait():
                    raise failures.with_code("ThrottlingException", "BatchWriteItem")

    def _pages(self, operation: str, request: Json) -> Iterator[Json]:
        request = request | {"TableName": self.name, "ConsistentRead": True, "Limit": PAGE_ROWS}
        while True:
            page = self._call(operation, request)
            yield from page.get("Items", ())
            if "LastEvaluatedKey" not in page:
                return
            request = request | {"ExclusiveStartKey": page["LastEvaluatedKey"]}

    def _call(self, operation: str, request: Json, repeat: bool = True) -> Json:
        patience = Patience(_RETRY_SECONDS)
        while True:
            try:
                return attempt(self._client, operation, request)
            except failures.AWS_ERRORS as error:
                safe = repeat or not failures.outcome_unknown(error)
                if not (safe and failures.may_pass(error) and patience.wait()):
                    raise

    def _query(self, group: str, comparison: str, bound: str) -> Json:
        return {
            "KeyConditionExpression": f"{PARTITION_KEY} = :g AND {SORT_KEY} {comparison} :b",
            "ExpressionAttributeValues": {":g": {"S": group}, ":b": {"S": bound}},
        }


def row_key(partition: str, sort: str) -> Json:
    return {PARTITION_KEY: {"S": partition}, SORT_KEY: {"S": sort}}


def _row(marker: Marker) -> Json:
    # A live marker outlasts its message, and a dead one its letter.
    expires = int(time.time()) + (RETENTION_DAYS + 1) * 86_400
    fields = msgspec.to_builtins(marker) | {EXPIRES: expires}
    return marker.key | {
        name: {"N" if isinstance(value, int) else "S": str(value)}
        for name, value in fields.items()
        if name not in ("group", "state", "id")
    }


def _plain(row: Json) -> Json:
    return {name: content for name, value in row.items() for content in value.values()}


def _markers(rows: Iterable[Json]) -> Iterator[Marker]:
    for row in map(_plain, rows):
        state, is_marker, write_id = row[SORT_KEY].partition("#")
        if is_marker:
            named = {"group": row[PARTITION_KEY], "state": state, "id": write_id}
            yield msgspec.convert(row | named, Marker, strict=False)
