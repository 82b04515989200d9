"""Operations on two items: how boto3 makes each, what it means, and whether a history is possible.

Each write adds its own power of four to a total, so one that is lost, doubled or out of order
leaves a state that no order of the operations explains.
"""

from collections.abc import Sequence
from functools import cache
from math import inf
from typing import Any, NamedTuple

from boto3.dynamodb.conditions import Attr
from botocore.exceptions import ClientError

Item = tuple[int, int] | None  # its total and its last write, if it exists
Items = tuple[Item, Item]
REFUSED = "the condition failed"


class Operation(NamedTuple):
    kind: str
    key: int
    number: int
    expected: int = 0  # for a conditional write: the last write that its author saw

    def on(self, items: Items) -> tuple[Items, Any]:
        """The items afterwards, and what the caller is told."""
        item, other = items[self.key], items[1 - self.key]
        total, share = item[0] if item else 0, 4**self.number
        match self.kind:
            case "get":
                return items, item
            case "get both":
                return items, items
            case "put if" | "add if" | "transact" if (item[1] if item else 0) != self.expected:
                return items, REFUSED
            case "delete":
                item = None
            case "put" | "put if":
                item = share, self.number
            case "set":
                item = total, self.number
            case "add" | "add if" | "add and return":
                item = total + share, self.number
            case "transact":
                item, other = (total + share, self.number), (share, self.number)
        after = (other, item) if self.key else (item, other)
        return after, item if self.kind == "add and return" else None

    def parts(self) -> list[Operation]:
        """A batch is no more than its parts."""
        kinds = {"batch write": ("put", "delete"), "batch get": ("get", "get")}.get(self.kind)
        if not kinds:
            return [self]
        return [self._replace(kind=kind, key=self.key ^ n) for n, kind in enumerate(kinds)]

    def make(self, table: Any, names: Sequence[str]) -> list[Any]:
        """Call a boto3 table, and return what each of the parts is told."""
        try:
            answer = self._call(table, {"pk": names[self.key]}, {"pk": names[1 - self.key]}, names)
        except ClientError as error:
            failed = "ConditionalCheckFailedException", "TransactionCanceledException"
            if type(error).__name__ not in failed:
                raise
            answer = REFUSED
        return answer if isinstance(answer, list) else [answer] * len(self.parts())

    def _call(self, table: Any, key: dict, other: dict, names: Sequence[str]) -> Any:
        client, where = table.meta.client, {"TableName": table.name}
        fields = {"tally": 4**self.number, "latest": self.number}
        values = {":n": self.number, ":t": fields["tally"]}
        add = {"Key": key, "UpdateExpression": "SET latest = :n ADD tally :t"}
        match self.kind:
            case "get":
                return _item(table.get_item(Key=key, ConsistentRead=True).get("Item"))
            case "get both":
                steps = [{"Get": where | {"Key": {"pk": name}}} for name in names]
                found = client.transact_get_items(TransactItems=steps)["Responses"]
                return tuple(_item(reply.get("Item")) for reply in found)
            case "batch get":
                reads = {table.name: {"Keys": [key, other], "ConsistentRead": True}}
                found = client.batch_get_item(RequestItems=reads)["Responses"][table.name]
                by_name = {item["pk"]: item for item in found}
                return [_item(by_name.get(each["pk"])) for each in (key, other)]
            case "put":
                table.put_item(Item=key | fields)
            case "put if":
                seen = Attr("latest").eq(self.expected)
                condition = seen if self.expected else Attr("latest").not_exists()
                table.put_item(Item=key | fields, ConditionExpression=condition)
            case "delete":
                table.delete_item(Key=key)
            case "set":
                assign = {"UpdateExpression": "SET latest = :n"}
                table.update_item(Key=key, **assign, ExpressionAttributeValues={":n": self.number})
            case "add":
                table.update_item(**add, ExpressionAttributeValues=values)
            case "add and return":
                add |= {"ExpressionAttributeValues": values, "ReturnValues": "ALL_NEW"}
                return _item(table.update_item(**add)["Attributes"])
            case "batch write":
                with table.batch_writer() as batch:
                    batch.put_item(Item=key | fields)
                    batch.delete_item(Key=other)
            case "transact" | "add if":
                values |= {":e": self.expected} if self.expected else {}
                condition = "latest = :e" if self.expected else "attribute_not_exists(latest)"
                add |= {"ExpressionAttributeValues": values, "ConditionExpression": condition}
                steps = [{"Update": where | add}, {"Put": where | {"Item": other | fields}}]
                client.transact_write_items(TransactItems=steps[: 1 + (self.kind == "transact")])
        return None


class Event(NamedTuple):
    operation: Operation
    began: float
    ended: float = inf
    answer: Any = None
    certain: bool = False  # if not, it took effect once or not at all, and its answer is unknown

    def item_by_item(self) -> list[Event]:
        """What is promised for a transaction that was delayed on its way: each item's order."""
        kind, key = self.operation[:2]
        if kind == "get both":
            parts = [("get", n, self.answer and self.answer[n]) for n in range(2)]
        elif kind == "transact":
            parts = [("add if", key, self.answer)]
            parts += [("put", 1 - key, None)] if self.answer != REFUSED else []
        else:
            return [self]
        return [
            self._replace(operation=self.operation._replace(kind=kind, key=key), answer=answer)
            for kind, key, answer in parts
        ]


def linearize(history: Sequence[Event]) -> list[Event] | None:
    """An order that keeps to real time and explains every answer, if there is one."""

    @cache
    def rest(left: frozenset[int], items: Items) -> tuple[int, ...] | None:
        if not (due := [history[n].ended for n in left if history[n].certain]):
            return ()
        for n in sorted(n for n in left if history[n].began <= min(due)):
            event = history[n]
            after, answer = event.operation.on(items)
            if answer == event.answer if event.certain else after != items:
                too_late = {m for m in left if history[m].ended < event.began}
                if (tail := rest(left - {n} - too_late, after)) is not None:
                    return n, *tail
        return None

    order = rest(frozenset(range(len(history))), (None, None))
    return None if order is None else [history[n] for n in order]


def _item(item: Any) -> Item:
    assert not item or item.keys() <= {"pk", "tally", "latest"}
    return (int(item.get("tally", 0)), int(item["latest"])) if item else None
