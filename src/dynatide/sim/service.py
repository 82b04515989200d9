"""DynamoDB and CloudWatch for one modelled table and its GSIs, answering as `Scaler` expects."""

from collections import Counter
from collections.abc import Mapping

from dynatide.dynamodb.history import Floats
from dynatide.dynamodb.tables import Key, Table, parse_table
from dynatide.sim.descriptions import Json, date, describe, requested
from dynatide.sim.metrics import alarm_fires, datapoints
from dynatide.sim.table import ON_DEMAND, Resource, advance

TABLE = "table"


class Service:
    def __init__(self, table: Resource, indexes: Mapping[str, Resource] | None = None) -> None:
        self.table = table
        self.parts = {Key(TABLE): table} | {Key(TABLE, k): v for k, v in (indexes or {}).items()}
        self.metrics_read: Counter[str | None] = Counter()  # by GSI, or None for the table
        self._resources = tuple(self.parts.values())
        self._schema = {
            "TableName": TABLE,
            "TableId": TABLE,
            "TableStatus": "ACTIVE",
            "CreationDateTime": date(60 * (table.first_minute - _history_minutes(table))),
        }
        self._parsed: tuple[object, Table] | None = None

    @property
    def now(self) -> float:
        return 60.0 * self.table.minute

    @property
    def row(self) -> int:
        return self.table.minute - self.table.first_minute

    def serve_minute(self) -> None:
        advance(self._resources, self.now + 60)

    def alarm_fires(self) -> bool:
        return any(map(alarm_fires, self._resources))

    def describe(self) -> Json:
        table = describe(Key(TABLE), self._schema, self.table)
        if indexes := [
            describe(key, {"IndexName": key.index, "IndexStatus": "ACTIVE"}, resource)
            for key, resource in self.parts.items()
            if key.index
        ]:
            table["GlobalSecondaryIndexes"] = indexes
        return table

    def parsed(self) -> Table:
        """The description seldom changes, and is asked for every minute."""
        state = [
            (r.capacity, r.pending, r.decreases_today, r.warm, r.backfill) for r in self._resources
        ]
        if self._parsed is None or state != self._parsed[0]:
            self._parsed = state, parse_table(self.describe())
        return self._parsed[1]

    def metrics(
        self, name: str, start: float, end: float, statistic: str = "Sum", index: str | None = None
    ) -> tuple[Floats, Floats]:
        self.metrics_read[index] += 1
        resource = self.parts[Key(TABLE, index)]
        minutes, values = datapoints(resource, name, int(start // 60), int(end // 60), statistic)
        return minutes.astype(float) * 60, values

    def update(self, request: Json) -> bool:
        """Start a resize or a switch of billing mode, unless DynamoDB would refuse any of it."""
        asked, mode = requested(request), request.get("BillingMode")
        if mode == "PAY_PER_REQUEST":
            asked = dict.fromkeys(self.parts, ON_DEMAND)
        elif self.table.on_demand and (mode is None or asked.keys() != self.parts.keys()):
            return False
        if not all(self.parts[key].accepts(capacity, self.now) for key, capacity in asked.items()):
            return False
        for key, capacity in asked.items():
            self.parts[key].start_update(capacity, self.now)
        return bool(asked)


def _history_minutes(table: Resource) -> int:
    return table.workload.history_minutes if table.workload else 0
