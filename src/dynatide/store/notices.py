"""What people have been told and have yet to be told, in stored form. It is one item."""

from msgspec import Struct, field

from dynatide.store import codec

VERSION = 2


class Condition(Struct, omit_defaults=True):
    """One notice's cause, on one table, GSI or service."""

    first_seen: float
    last_seen: float
    detail: str = ""
    incident: str = ""  # names the message that announced it; empty until there is one
    over: bool = False  # it is kept a while longer, to recognise a relapse
    relapsed: bool = False


class Message(Struct, frozen=True):
    topic: str
    subject: str
    body: str
    at: float


class NoticeState(Struct, omit_defaults=True):
    conditions: dict[str, dict[str, Condition]] = field(default_factory=dict)  # by notice, subject
    announced_at: dict[str, float] = field(default_factory=dict)  # by notice
    outbox: list[Message] = field(default_factory=list)  # not yet known to be published

    def open(self, notice: str) -> dict[str, Condition]:
        """The conditions that have been announced and are not over."""
        found = self.conditions.get(notice, {})
        return {about: c for about, c in found.items() if c.incident and not c.over}

    def dump(self) -> bytes:
        return codec.pack(VERSION, self)

    @classmethod
    def load(cls, stored: bytes) -> NoticeState:
        with codec.reading("notices"):
            return codec.unpack(VERSION, cls, stored)
