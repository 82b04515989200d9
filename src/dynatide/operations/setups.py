"""How a table was scaled before Dynatide: read whole, and kept so that it can be put back."""

import json
import time
import zlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from dynatide.aws import autoscaling
from dynatide.aws.autoscaling import Json, patiently, side_of
from dynatide.aws.clients import Clients
from dynatide.aws.lifts import without_lift
from dynatide.dynamodb.capacity import SIDES, Capacity
from dynatide.dynamodb.tables import Key, Table
from dynatide.errors import CorruptRecordError, DynatideError
from dynatide.store.state_table import Store

_TIMES = ("StartTime", "EndTime")

_TARGET = ("MinCapacity", "MaxCapacity", "RoleARN", "SuspendedState")
_POLICY = ("PolicyName", "PolicyType", "TargetTrackingScalingPolicyConfiguration")
_ACTION = ("ScheduledActionName", "Schedule", "Timezone", "ScalableTargetAction", *_TIMES)


class ConflictError(DynatideError):
    """Somebody else has just written the table's setup."""


class Target(NamedTuple):
    """One scaled side of a table or GSI. Its dictionaries are the parameters that recreate it."""

    key: Key
    side: int
    settings: Json
    tags: dict[str, str]
    policies: list[Json]
    actions: list[Json]  # times are ISO text

    def __str__(self) -> str:
        return f"{self.key} {SIDES[self.side]}s"

    @property
    def place(self) -> tuple[Key, int]:
        return self.key, self.side

    @property
    def address(self) -> Json:
        return autoscaling.address(self.key, self.side)

    @property
    def bounds(self) -> tuple[int, int]:
        return self.settings["MinCapacity"], self.settings["MaxCapacity"]

    @property
    def active(self) -> bool:
        return autoscaling.is_active(self.settings)

    @property
    def timed_actions(self) -> list[Json]:
        """With their times as datetimes, as boto3 has them."""
        return [
            {name: datetime.fromisoformat(v) if name in _TIMES else v for name, v in action.items()}
            for action in self.actions
        ]

    def supersedes(self, saved: Target) -> bool:
        """A handover leaves a target whole or suspended, so a working one is somebody's choice."""
        return self.active and bool(
            self.policies or self.actions or not (saved.policies or saved.actions)
        )


class Stage(StrEnum):
    ADOPTING = "adopting"
    ADOPTED = "adopted"
    RELEASING = "releasing"
    RELEASED = "released"


class Kind(StrEnum):
    FIXED = "fixed"
    AWS_SCALING = "aws"  # of at least one side; the others were fixed
    ON_DEMAND = "on-demand"


class Setup(NamedTuple):
    table: str
    table_id: str
    arn: str
    saved_at: float  # 0 in one that stands in for a setup that was never saved
    capacities: dict[Key, Capacity]  # as they were, for the sides that AWS did not scale
    targets: list[Target]
    stage: Stage = Stage.ADOPTING
    on_demand: dict[Key, Capacity] | None = None  # each maximum throughput, and 0 for none
    staged_at: float = 0.0  # when its stage was last written
    revision: Any = None  # of the stored item that this came from

    @property
    def kind(self) -> Kind:
        if self.on_demand is not None:
            return Kind.ON_DEMAND
        return Kind.AWS_SCALING if any(target.active for target in self.targets) else Kind.FIXED

    def applies_to(self, table: Table) -> bool:
        """Whether it is this very table's, and has yet to be put back."""
        return self.table_id == table.id and self.stage is not Stage.RELEASED

    def dump(self) -> str:
        stored = _StoredSetup(
            version=2,
            table=self.table,
            table_id=self.table_id,
            arn=self.arn,
            saved_at=datetime.fromtimestamp(self.saved_at, UTC),
            stage=self.stage,
            staged_at=self.staged_at,
            capacities=_by_index(self.capacities),
            on_demand=None if self.on_demand is None else _by_index(self.on_demand),
            targets=[
                _StoredTarget(t.key.index, SIDES[t.side], t.settings, t.tags, t.policies, t.actions)
                for t in self.targets
            ],
        )
        return msgspec.json.format(msgspec.json.encode(stored)).decode()

    @classmethod
    def load(cls, text: str | bytes, revision: Any = None) -> Setup:
        try:
            # `json` also reads a file that an editor has saved as UTF-16, or with a BOM.
            stored = msgspec.convert(json.loads(text), _StoredSetup)
        except (ValueError, RecursionError, msgspec.ValidationError) as problem:
            raise CorruptRecordError(f"not a readable saved setup: {problem}") from None
        name = stored.table
        return cls(
            table=name,
            table_id=stored.table_id,
            arn=stored.arn,
            saved_at=stored.saved_at.timestamp(),
            capacities=_by_key(name, stored.capacities),
            targets=[
                Target(
                    Key(name, t.index),
                    SIDES.index(t.side),
                    t.settings,
                    t.tags,
                    t.policies,
                    t.actions,
                )
                for t in stored.targets
            ],
            stage=stored.stage,
            on_demand=None if stored.on_demand is None else _by_key(name, stored.on_demand),
            staged_at=stored.staged_at,
            revision=revision,
        )


_Zoned = Annotated[datetime, Meta(tz=True)]


class _Bounds(Struct, rename="pascal"):
    min_capacity: int
    max_capacity: int


class _Action(Struct, rename="pascal"):
    scheduled_action_name: str
    schedule: str
    start_time: _Zoned | None = None
    end_time: _Zoned | None = None


class _StoredTarget(Struct):
    index: str | None
    side: str
    settings: Json
    tags: dict[str, str]
    policies: list[Json]
    actions: list[Json]

    def __post_init__(self) -> None:
        """AWS's parameters are kept as they came, so only those that we read are checked."""
        msgspec.convert(self.actions, list[_Action])
        bounds = msgspec.convert(self.settings, _Bounds)
        if self.side not in SIDES or not 1 <= bounds.min_capacity <= bounds.max_capacity:
            raise ValueError("a target needs a side, and a minimum and a maximum in order")


class _Units(Struct):
    index: str | None
    read: int
    write: int


class _StoredSetup(Struct, kw_only=True):
    version: Literal[1, 2]  # 2 added the fields that have defaults
    table: str
    table_id: str
    arn: str
    saved_at: _Zoned
    stage: Stage
    staged_at: float = 0.0
    capacities: list[_Units]
    on_demand: list[_Units] | None = None
    targets: list[_StoredTarget]


def _by_index(units: Mapping[Key, Capacity]) -> list[_Units]:
    return [_Units(key.index, read, write) for key, (read, write) in units.items()]


def _by_key(table: str, stored: list[_Units]) -> dict[Key, Capacity]:
    return {Key(table, units.index): Capacity(units.read, units.write) for units in stored}


def read_setup(clients: Clients, table: Table) -> Setup:
    """As it is in the account now."""
    capacities = {resource.key: resource.capacity for resource in table.resources}
    found = patiently(lambda: autoscaling.scalable_targets(clients, list(capacities)))
    targets = [t for key in capacities if key in found for t in _read_targets(clients, found[key])]
    setup = Setup(table.name, table.id, table.arn, time.time(), capacities, targets)
    if table.on_demand:
        maxima = {resource.key: resource.on_demand_max for resource in table.resources}
        return setup._replace(capacities={}, on_demand=maxima)
    return setup


def _read_targets(clients: Clients, sides: list[Json]) -> Iterator[Target]:
    """Of one table or GSI. One that somebody has just removed is left out."""

    def read(operation: str) -> list[Json]:
        filters = _pick(sides[0], ("ResourceId",))
        return patiently(lambda: list(autoscaling.records(clients, operation, **filters)))

    schedule, policies = read("describe_scheduled_actions"), read("describe_scaling_policies")
    for record in sorted(sides, key=side_of):
        side, arn = side_of(record), record["ScalableTargetARN"]
        try:
            tags = patiently(partial(clients.scaling.list_tags_for_resource, ResourceARN=arn))
        except clients.scaling.exceptions.ResourceNotFoundException:
            continue
        own = [action for action in schedule if side_of(action) == side]
        target, actions = without_lift(record, own, time.time())
        yield Target(
            autoscaling.key_of(target),
            side,
            _pick(target, _TARGET),
            {k: v for k, v in tags.get("Tags", {}).items() if not k.startswith("aws:")},  # reserved
            [_pick(policy, _POLICY) for policy in policies if side_of(policy) == side],
            [_pick(action, _ACTION) for action in actions],
        )


def _pick(record: Mapping[str, Any], names: tuple[str, ...]) -> Json:
    return {
        name: record[name].astimezone(UTC).isoformat() if name in _TIMES else record[name]
        for name in names
        if name in record
    }


def unpack(table: str, data: bytes, revision: Any) -> Setup:
    """A damaged setup is never taken for a missing one, which would let it be overwritten."""
    try:
        return Setup.load(zlib.decompress(data), revision)
    except (zlib.error, CorruptRecordError) as problem:
        raise CorruptRecordError(
            f"The setup saved for {table} is damaged or too new ({problem}). Upgrade Dynatide, or"
            " give `dynatide release --from` the copy that `adopt` wrote."
        ) from None


def saved_setup(store: Store, table: str) -> Setup | None:
    found = store.setups(table).get(table)
    return unpack(table, *found) if found else None


def earlier_setup(store: Store, table: Table) -> Setup | None:
    """What the table had when it was last adopted, released since or not. See `Setup.kind`."""
    setup = saved_setup(store, table.name)
    return setup if setup and setup.table_id == table.id else None


def unsaved_setup(table: Table) -> Setup:
    """Stands in for the setup of a table that Dynatide took without `adopt`."""
    return Setup(table.name, table.id, table.arn, 0.0, {}, [], Stage.ADOPTED)


def keep(store: Store, setup: Setup, stage: Stage) -> Setup:
    setup = setup._replace(stage=stage, staged_at=time.time())
    revision = store.save_setup(setup.table, zlib.compress(setup.dump().encode()), setup.revision)
    if revision is None:
        raise ConflictError(
            f"Somebody else is adopting or releasing {setup.table}. Check `dynatide status`."
        )
    return setup._replace(revision=revision)
