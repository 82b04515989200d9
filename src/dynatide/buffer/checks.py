"""Refuse, while the caller can still hear it, a write that DynamoDB would refuse later."""

from collections.abc import Mapping
from decimal import Context
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from dynatide.buffer import expressions, failures
from dynatide.buffer.errors import InvalidWriteError
from dynatide.buffer.markers import Markers
from dynatide.buffer.message import FIELDS, Action, Write, group_of, with_bytes
from dynatide.buffer.outbox import Outgoing
from dynatide.dynamodb.item_size import MAX_ITEM_BYTES, item_bytes, value_bytes

# https://docs.aws.amazon.com/amazondynamodb/latest/developerguide/Constraints.html
_MAX_KEY_BYTES = {"HASH": 2048, "RANGE": 1024}
_MAX_NAME_BYTES = 65_535
_MAX_DEPTH = 32
_MAX_DIGITS = 38
_MAX_EXPRESSION_BYTES = 4096

_ANY_NUMBER = Context(prec=1000, traps=[])
_REHEARSALS_KEPT = 1000


class Checker:
    def __init__(self, client: Any, table: str, markers: Markers) -> None:
        self._client = client
        self._table = table
        self._markers = markers
        self._rehearsed: set[str] = set()

    @cached_property
    def schema(self) -> Schema:
        return Schema(self._client.describe_table(TableName=self._table)["Table"])

    def checked(self, action: Action, request: dict[str, Any]) -> Outgoing:
        if not self.schema.takes_transactions:  # so the drain could never apply it
            raise failures.with_code("MultiRegionStrongConsistency", "DescribeTable")
        write = Write(action, {name: request[name] for name in FIELDS[action] if name in request})
        self.schema.check(write)
        key = self.schema.key_of(request[FIELDS[action][0]])
        if "UpdateExpression" in request:
            self._rehearse(group_of(key), write.request)
        return Outgoing(group_of(key), write, partition_of(key[self.schema.key_names[0]]))

    def _rehearse(self, group: str, update: dict[str, Any]) -> None:
        """Syntax, reserved words and operand types are left to DynamoDB, once for each shape."""
        values = update.get("ExpressionAttributeValues", {})
        kinds = {name: [*value] for name, value in values.items()}
        shape = repr(update | {"Key": None, "ExpressionAttributeValues": kinds})
        if shape in self._rehearsed:
            return
        try:
            self._markers.rehearse(group, with_bytes(update))
        except ClientError as error:
            if failures.code(error) == "ValidationException":
                raise InvalidWriteError(error.response["Error"]["Message"]) from None
            raise
        if len(self._rehearsed) >= _REHEARSALS_KEPT:
            self._rehearsed.clear()
        self._rehearsed.add(shape)


def partition_of(value: dict[str, Any]) -> str:
    """Names a partition key's value without revealing it."""
    return group_of({"": value})[:12]


class Schema:
    """A table's keys and its indexes' keys, from DescribeTable."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.arn: str = table.get("TableArn", "")
        self.takes_transactions = table.get("MultiRegionConsistency") != "STRONG"
        self.key_names: list[str] = [part["AttributeName"] for part in table["KeySchema"]]
        self._kinds = {
            a["AttributeName"]: a["AttributeType"] for a in table["AttributeDefinitions"]
        }
        indexes = table.get("GlobalSecondaryIndexes", []) + table.get("LocalSecondaryIndexes", [])
        self._limits = [
            (part["AttributeName"], _MAX_KEY_BYTES[part["KeyType"]])
            for owner in (table, *indexes)
            for part in owner["KeySchema"]
        ]

    def key_of(self, item: Mapping[str, Any]) -> dict[str, Any]:
        for name in self.key_names:
            if name not in item:
                raise InvalidWriteError(f"the key attribute {name!r} is missing")
        return {name: item[name] for name in self.key_names}

    def check(self, write: Write) -> None:
        try:
            request = with_bytes(write.request)
        except ValueError:
            raise InvalidWriteError("an attribute value must have exactly one type") from None
        subject = request[FIELDS[write.action][0]]
        if subject != self.key_of(subject) and write.action != "put":
            raise InvalidWriteError(f"Key must have only {' and '.join(self.key_names)}")
        try:
            self._check_attributes(subject)
            if write.action == "update":
                self._check_update(request)
        except UnicodeEncodeError:
            raise InvalidWriteError("a string has a lone surrogate, so it is not UTF-8") from None

    def _check_attributes(self, item: dict[str, Any]) -> None:
        _check_value({"M": item}, depth=0)
        if (size := item_bytes(item)) > MAX_ITEM_BYTES:
            raise InvalidWriteError(f"the item has {size:,} bytes; the limit is {MAX_ITEM_BYTES:,}")
        for name, limit in self._limits:
            if name not in item:
                continue
            if self._kinds[name] not in item[name]:
                raise InvalidWriteError(f"the key {name!r} must have type {self._kinds[name]}")
            if not 0 < value_bytes(item[name]) <= limit:
                raise InvalidWriteError(f"the key {name!r} must have from 1 to {limit:,} bytes")

    def _check_update(self, request: dict[str, Any]) -> None:
        expression = request.get("UpdateExpression", "")
        names = request.get("ExpressionAttributeNames", {})
        values = request.get("ExpressionAttributeValues", {})
        if len(expression.encode()) > _MAX_EXPRESSION_BYTES:
            raise InvalidWriteError(f"UpdateExpression is over {_MAX_EXPRESSION_BYTES:,} bytes")
        used, given = expressions.placeholders(expression), {*names, *values}
        if odd := used ^ given:
            raise InvalidWriteError(f"{min(odd)} must be both defined and used in the expression")
        _check_value({"M": values}, depth=0)
        assigned = {}
        for target, placeholder in expressions.targets(expression):
            name = names.get(target, target)
            if name in self.key_names:
                raise InvalidWriteError(f"an update cannot change {name!r}")
            if placeholder:
                assigned[name] = values[placeholder]
        self._check_attributes(request["Key"] | assigned)


def _check_value(value: dict[str, Any], depth: int) -> None:
    ((kind, content),) = value.items()
    if kind in ("L", "M") and depth > _MAX_DEPTH:
        raise InvalidWriteError(f"lists and maps are nested more than {_MAX_DEPTH} deep")
    match kind:
        case "N":
            number = _ANY_NUMBER.create_decimal(content).normalize(_ANY_NUMBER)
            if not number.is_finite() or (number and not -130 <= number.adjusted() <= 125):
                raise InvalidWriteError("a number is outside the range 1E-130 to 9.9E+125")
            if len(number.as_tuple().digits) > _MAX_DIGITS:
                raise InvalidWriteError(f"a number has more than {_MAX_DIGITS} digits")
        case "NULL" if not content:
            raise InvalidWriteError("a NULL must have the value True")
        case "SS" | "NS" | "BS":
            if not content:
                raise InvalidWriteError("a set is empty; leave the attribute out")
            for member in content:
                _check_value({kind[0]: member}, depth)
            members = map(_ANY_NUMBER.create_decimal, content) if kind == "NS" else content
            if len(set(members)) < len(content):
                raise InvalidWriteError("a set has a member twice")
        case "L":
            for member in content:
                _check_value(member, depth + 1)
        case "M":
            for name, member in content.items():
                if not 0 < len(name.encode()) <= _MAX_NAME_BYTES:
                    raise InvalidWriteError("an attribute name is empty or over 64 KB")
                _check_value(member, depth + 1)
