"""What the state table holds, and its stored form. The watchdog reads it, so it needs no numpy."""

from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

from msgspec import Struct, convert, json

from dynatide.dynamodb.capacity import Capacity
from dynatide.dynamodb.quotas import UNKNOWN, Quotas
from dynatide.dynamodb.tables import Key
from dynatide.policy.boosts import Boost
from dynatide.policy.decision import Action, Reason
from dynatide.policy.state import NOTHING, TableState
from dynatide.store import codec, version_1

VERSION = 2
LEASE_SECONDS = 30  # a crashed run's lease ends before the next scheduled run


class _StoredRecord(Struct):
    state: TableState
    lease_until: float


class Record(NamedTuple):
    """One table's item. Whoever holds its lease may change the table."""

    state: TableState = TableState()
    lease_until: float = 0.0
    revision: Any = None  # of the stored item that this came from, as DynamoDB returned it

    def dump(self) -> bytes:
        return codec.pack(VERSION, _StoredRecord(self.state, self.lease_until))

    @classmethod
    def load(cls, stored: bytes, revision: Any = None) -> Record:
        with codec.reading("table record"):
            if version_1.wrote(stored):
                found = convert(version_1.record(stored), _StoredRecord)
            else:
                found = codec.unpack(VERSION, _StoredRecord, stored)
        return cls(found.state, found.lease_until, revision)


class DecisionRecord(Struct, frozen=True, tag_field="version", tag=VERSION):
    """A decision worth keeping: a change of capacity, or a new reason for making none."""

    at: float
    key: Key
    action: Action
    reason: Reason
    before: Capacity
    capacity: Capacity
    applied: bool  # False for a hold, and for advice about a table that is only observed
    data_age_minutes: int | None  # since the newest datapoint ended
    detail: str

    def dump(self) -> str:
        """JSON, so that it can be read in the console."""
        return json.encode(self).decode()

    @classmethod
    def load(cls, stored: str) -> DecisionRecord:
        with codec.reading("decision"):
            if stored.startswith("[1,"):
                return convert(version_1.decision(stored), cls)
            return json.decode(stored, type=cls)


class ShardUse(Struct, frozen=True, omit_defaults=True):
    """How one shard's tables and GSIs use the account's quota."""

    held: Capacity = NOTHING
    idle: Capacity = NOTHING  # what they could give up
    lacking: Capacity = NOTHING  # live demand that the quota leaves unmet
    lacked_at: tuple[float, float] = (0.0, 0.0)  # when there last was any
    period: int = 0
    highest: tuple[Capacity, Capacity] = (NOTHING, NOTHING)  # held in the period before, and in it


class QuotaReading(Struct, frozen=True, omit_defaults=True):
    """What AWS last said of its quotas."""

    at: float = 0.0  # when it was last asked
    quotas: Quotas = UNKNOWN
    changed_at: float = 0.0
    unmatched: Capacity = NOTHING  # held by tables that no rule matches


class Heartbeat(NamedTuple):
    """One shard's last successful scheduled run."""

    at: float
    shards: int  # how many the fleet then had
    use: ShardUse = ShardUse()
    rules: str = ""  # names the stored copy of the configuration that it ran with
    reading: QuotaReading = QuotaReading()  # only the first shard has one

    def dump_quota(self) -> bytes:
        return codec.pack(VERSION, _StoredQuota(self.use, self.reading))

    def with_quota(self, stored: bytes) -> Heartbeat:
        with codec.reading("heartbeat"):
            found = codec.unpack(VERSION, _StoredQuota, stored)
        return self._replace(use=found.use, reading=found.reading)


class _StoredQuota(Struct):
    use: ShardUse
    reading: QuotaReading


class Fleet(NamedTuple):
    """What every run reads first."""

    paused: frozenset[str] = frozenset()  # table names, or ALL_TABLES
    heartbeats: Mapping[int, Heartbeat] = {}
    boosts: Mapping[str, tuple[Boost, ...]] = {}  # by table, with some that are over
    pause_ends: Mapping[str, float] = {}  # for those that have an end

    def at(self, now: float) -> Fleet:
        """Without the pauses that have run out."""
        ends = {name: end for name, end in self.pause_ends.items() if end > now}
        return self._replace(paused=self.paused - (self.pause_ends.keys() - ends), pause_ends=ends)

    def paused_until(self, table: str) -> float | None:
        """None if it is not paused, or is until somebody resumes it."""
        ends = [self.pause_ends.get(name, inf) for name in self.paused & {table, ALL_TABLES}]
        return max(ends) if ends and max(ends) < inf else None

    def is_paused(self, table: str) -> bool:
        return table in self.paused or ALL_TABLES in self.paused

    def boosts_of(self, table: str, now: float) -> tuple[Boost, ...]:
        """Those in force or still to come."""
        return tuple(boost for boost in self.boosts.get(table, ()) if boost.is_live(int(now // 60)))

    def current_heartbeats(self) -> dict[int, Heartbeat | None]:
        """One for each shard that the fleet has now."""
        shards = self.heartbeats[0].shards if 0 in self.heartbeats else 1
        return {shard: self.heartbeats.get(shard) for shard in range(shards)}

    def uses(self) -> dict[int, ShardUse]:
        return {shard: beat.use for shard, beat in self.current_heartbeats().items() if beat}

    def quota_reading(self) -> QuotaReading:
        return self.heartbeats[0].reading if 0 in self.heartbeats else QuotaReading()

    def all_ran_since(self, when: float) -> bool:
        return all(
            heartbeat and heartbeat.at >= when for heartbeat in self.current_heartbeats().values()
        )


ALL_TABLES = "*"
