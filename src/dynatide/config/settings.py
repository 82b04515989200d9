"""What the user asked for, as frozen records. `config` builds them from dynatide.toml."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from dynatide.config.globs import is_name, literal
from dynatide.config.tags import Tag, Tags, comparable
from dynatide.dynamodb.capacity import ACCOUNT_QUOTA, TABLE_QUOTA, Capacity
from dynatide.dynamodb.decrease_quota import DecreaseRule
from dynatide.dynamodb.quotas import UNKNOWN, Quotas
from dynatide.dynamodb.tables import OWN_TABLE
from dynatide.errors import InputError

Mode = Literal["observe", "assist", "manage"]
Billing = Literal["keep", "auto"]


@dataclass(frozen=True)
class Bounds:
    min: int = 1
    max: int = TABLE_QUOTA
    reserved: int = 0  # units already paid for: a decrease below them saves nothing


@dataclass(frozen=True)
class Peak:
    """A declared window that needs at least this capacity. It has a `cron` or a `start`."""

    minutes: int
    capacity: Capacity  # 0 on a side that the peak leaves alone
    cron: str | None = None
    start: datetime | None = None  # with its zone
    timezone: str = "UTC"


@dataclass(frozen=True)
class Policy:
    """The settings of one table or GSI."""

    mode: Mode = "observe"
    read: Bounds = Bounds()
    write: Bounds = Bounds()
    peaks: tuple[Peak, ...] = ()
    surge: float = 2  # an unannounced jump of this multiple is absorbed
    throttle_cost: float = 100  # one throttled unit is as bad as this many idle ones
    decreases: DecreaseRule = DecreaseRule()
    manual_hold_minutes: int = 60  # how long somebody else's raise is left alone
    drain_minutes: int = 5  # how soon a write backlog should clear
    billing: Billing = "keep"  # "auto" may switch between on-demand and provisioned
    prewarm: bool = False  # pay to raise warm throughput for a peak on an on-demand table

    @cached_property
    def checksum(self) -> int:
        """The same in every process, as a hash is not."""
        return zlib.crc32(repr(self).encode())

    def for_indexes(self) -> Policy:
        """What a GSI starts from. Reserved units are spent once, and peaks are added later."""
        read, write = replace(self.read, reserved=0), replace(self.write, reserved=0)
        return replace(self, read=read, write=write, peaks=())


@dataclass(frozen=True)
class Rule:
    match: str
    policy: Policy = Policy()
    indexes: tuple[tuple[str, Policy], ...] = ()  # a glob and its policy; the first match wins
    buffer: bool = False  # deploy a write buffer for this table
    tags: tuple[Tag, ...] = ()  # a table must have them all, and a name that `match` admits

    @property
    def label(self) -> str:
        """What the rule selects, in a few words."""
        tags = [f"{key}={value}" for key, value in self.tags]
        return " ".join(tags if tags and self.match == "*" else [self.match, *tags])

    @cached_property
    def required_tags(self) -> Tags:
        return comparable(self.tags)

    def policy_for(self, index: str | None) -> Policy:
        if index is None:
            return self.policy
        return next(p for glob, p in self.index_policies if fnmatchcase(index, glob))

    @cached_property
    def index_policies(self) -> tuple[tuple[str, Policy], ...]:
        """`indexes` and a catch-all, each with the table's write peaks: writes reach every GSI."""
        writes = tuple(
            replace(peak, capacity=peak.capacity._replace(read=0))
            for peak in self.policy.peaks
            if peak.capacity.write
        )
        return tuple(
            (glob, replace(policy, peaks=policy.peaks + writes))
            for glob, policy in (*self.indexes, ("*", self.policy.for_indexes()))
        )


@dataclass(frozen=True)
class Config:
    rules: tuple[Rule, ...] = ()
    table_quota: Capacity = Capacity(TABLE_QUOTA, TABLE_QUOTA)
    account_quota: Capacity = Capacity(ACCOUNT_QUOTA, ACCOUNT_QUOTA)
    emails: tuple[str, ...] = ()  # subscribed to the stack's topic
    topics: tuple[str, ...] = ()  # the ARNs of further topics
    # What the file says of the two quotas. Where it is silent, those above are AWS's defaults.
    quota_overrides: Quotas = UNKNOWN
    # Not from the file: each table's share of `tags_used`, which `controller.discovery` reads.
    table_tags: Mapping[str, Tags] | None = None
    state_table: str = ""  # nor is this: the deployed stack's, whose name can be anything

    def rule_for(self, table: str) -> Rule | None:
        """The first that matches. None for Dynatide's own tables, and one that `awaits_tags`."""
        for rule in self._matching_by_name(table):
            if not rule.tags:
                return rule
            if self.table_tags is None:
                raise InputError(
                    f'Whether the rule "{rule.label}" applies to {table} depends on its tags, which'
                    " are not known here. Use a file in which a rule names it first."
                )
            if table not in self.table_tags:
                return None
            if rule.required_tags <= self.table_tags[table]:
                return rule
        return None

    def depends_on_tags(self, table: str) -> bool:
        first = next(self._matching_by_name(table), None)
        return bool(first and first.tags)

    def awaits_tags(self, table: str) -> bool:
        """Its rule is not known yet, which is not the same as its having none."""
        return table not in (self.table_tags or ()) and self.depends_on_tags(table)

    def with_tags(self, table_tags: Mapping[str, Tags]) -> Config:
        return replace(self, table_tags=table_tags)

    def with_quotas(self, read: Quotas) -> Config:
        """With what AWS says in place of its defaults, save where the file overrides it."""
        assumed = self.table_quota, self.account_quota
        table, account = (
            Capacity(*(given or aws or usual for given, aws, usual in zip(*quota, strict=True)))
            for quota in zip(self.quota_overrides, read, assumed, strict=True)
        )
        return replace(self, table_quota=table, account_quota=account)

    @property
    def acts(self) -> bool:
        """Whether any table depends on the stack."""
        return any(rule.buffer or rule.policy.mode != "observe" for rule in self.rules)

    @cached_property
    def tags_used(self) -> Tags:
        return frozenset(tag for rule in self.rules for tag in rule.required_tags)

    def _matching_by_name(self, table: str) -> Iterator[Rule]:
        if table == self.state_table or OWN_TABLE.search(table):
            return iter(())
        names, globs = self._places
        places = [place for place, text in globs if text in table] + names.get(table, [])
        rules = (self.rules[place] for place in sorted(places))
        return (rule for rule in rules if rule.match == table or fnmatchcase(table, rule.match))

    @cached_property
    def _places(self) -> tuple[dict[str, list[int]], list[tuple[int, str]]]:
        """Exact names are looked up, since a large fleet may have a rule for each table."""
        names: dict[str, list[int]] = {}
        globs = []
        for place, rule in enumerate(self.rules):
            if is_name(rule.match):
                names.setdefault(rule.match, []).append(place)
            else:
                globs.append((place, literal(rule.match)))
        return names, globs
