"""What is kept about each managed table, so that it can be handed back once its rule is gone."""

from fnmatch import fnmatchcase

from msgspec import Struct

from dynatide.config.settings import Config, Policy
from dynatide.dynamodb.capacity import Capacity
from dynatide.store import codec

VERSION = 1


class Limit(Struct, frozen=True):
    """The most that a rule allows."""

    read: int
    write: int


class IndexLimit(Struct, frozen=True):
    match: str
    limit: Limit | None  # None for GSIs that are not managed


class Managed(Struct, frozen=True):
    table: Limit
    indexes: tuple[IndexLimit, ...]  # the first match wins
    by_tag: bool = False  # so it can lose its rule, and Dynatide its permission, with no deploy
    switches_billing: bool = False  # so being on-demand is not a person's choice

    @classmethod
    def under(cls, config: Config, name: str) -> Managed | None:
        """None unless these rules manage the table."""

        def limit(policy: Policy) -> Limit | None:
            most = map(min, (policy.read.max, policy.write.max), config.table_quota)
            return Limit(*most) if policy.mode == "manage" else None

        rule = config.rule_for(name)
        if rule is None or (table := limit(rule.policy)) is None:
            return None
        indexes = tuple(IndexLimit(glob, limit(policy)) for glob, policy in rule.index_policies)
        return cls(table, indexes, config.depends_on_tags(name), rule.policy.billing == "auto")

    def most(self, index: str | None) -> Capacity | None:
        """None for a GSI that is not managed."""
        matching = (one.limit for one in self.indexes if fnmatchcase(index or "", one.match))
        limit = self.table if index is None else next(matching, None)
        return Capacity(limit.read, limit.write) if limit else None

    def may_lose_to(self, later: Managed | None) -> bool:
        """Whether `later` may leave out the table or one of its GSIs, whichever those are."""
        if later is None:
            return True
        before, after = ([(i.match, bool(i.limit)) for i in m.indexes] for m in (self, later))
        return before != after and not all(managed for _, managed in after)

    def dump(self) -> bytes:
        return codec.pack(VERSION, self)

    @classmethod
    def load(cls, stored: bytes) -> Managed:
        with codec.reading("record of a managed table"):
            return codec.unpack(VERSION, cls, stored)
