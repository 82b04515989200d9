"""One table's buffer as a process sees it: which buffered writes a call has to stay behind."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from dynatide.buffer import failures
from dynatide.buffer.attempt import Json
from dynatide.buffer.checks import Checker, partition_of
from dynatide.buffer.errors import WriteError, unavailable
from dynatide.buffer.fallback import Fallback
from dynatide.buffer.markers import PAGE_ROWS, Marker, Markers
from dynatide.buffer.message import Action, group_of
from dynatide.buffer.mode import Mode, State
from dynatide.buffer.operations import Access
from dynatide.buffer.outbox import SWEEP_SECONDS, NotQueuedError, Outbox
from dynatide.buffer.patience import Patience

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

_FEW_KEYS = 3  # for more, one scan is likely to do
_MOST_SCANNED = 500  # behind a deeper backlog, a consistent query or scan just waits
_CATCH_UP_SECONDS = 1.5
_DEEP_BACKLOG_SECONDS = 30
_KEYS_REMEMBERED = 10_000


class Found(NamedTuple):
    live: frozenset[Marker] = frozenset()
    dead: frozenset[Marker] = frozenset()  # those that the call's writes would overtake
    complete: bool = True  # False if there are more live markers than were read


class TableBuffer:
    def __init__(self, client: Any, table: str, connect: Callable[[], SQSClient]) -> None:
        self.name = table
        self.markers = Markers(client, table)
        self.mode = Mode(self.markers)
        self.outbox = Outbox(table, self.markers, self.mode, connect)
        self.checker = Checker(client, table, self.markers)
        self._fallback = Fallback(table, self.outbox.depth)
        self._next_close = 0.0
        self._in_the_way: tuple[list[Marker], float] = [], -SWEEP_SECONDS  # and when seen
        # For keys with buffered writes: the first marker last time, and since when it has moved.
        self._fronts: dict[str, tuple[Marker, float]] = {}

    def is_calm(self) -> bool:
        """False also if that is not known."""
        return self._calm_state() is not None

    def is_clear(self) -> bool:
        """Whether no call at all has to look at markers."""
        state = self._calm_state()
        return state is not None and not state.dead_keys

    def wait_for(self, accesses: Sequence[Access], patience: Patience, needs_grant: bool) -> Found:
        """Wait for the writes that are buffered now. Any left in `live` outlasted the patience.

        A call on several items waits for later ones too, or it might see two out of order.
        Without `needs_grant`, a role that is denied the buffer does not wait.
        """
        found = self._find(accesses, patience, needs_grant)
        seen, sweep_at = found.live, time.monotonic() + SWEEP_SECONDS
        while (found.live or not found.complete) and patience.wait():
            before, found = found, self._find(accesses, patience, needs_grant)
            if len(accesses) == 1 and before.complete and found.complete:
                found = found._replace(live=found.live & before.live)
            if seen and time.monotonic() >= sweep_at:
                self.outbox.sweep(_fronts(seen & found.live))
                seen = frozenset()
        return found

    def ahead_of(self, writes: Sequence[Access], patience: Patience) -> Found:
        """What is ahead of writes that could join the queue.

        If they always joined it, a busy key would never leave. So they give a drain that is getting
        somewhere a moment to finish.
        """
        found = self._find(writes, patience)
        if not (found.live or self._fronts):
            return found
        if self._is_draining(found):
            moment = Patience(_CATCH_UP_SECONDS)
            while found.live and moment.wait(0.2):
                found = self._find(writes, patience)
        for group in filter(None, map(self.group, writes)):
            if front := _fronts(m for m in found.live if m.group == group):
                since = self._fronts.get(group, (None, time.monotonic()))[1]
                self._fronts[group] = front[0], since
            else:
                self._fronts.pop(group, None)
        if len(self._fronts) > _KEYS_REMEMBERED:
            self._fronts.clear()
        return found

    def send(self, writes: Sequence[tuple[Action, Json]]) -> None:
        """Queue them. A `NotQueuedError` that names none means all."""
        try:
            checked = [self.checker.checked(action, request) for action, request in writes]
        except WriteError:
            raise
        except failures.AWS_ERRORS as error:
            raise NotQueuedError([], error) from error
        try:
            self.outbox.send(checked)
        finally:
            self._note(self.mode.last_state())

    def group(self, access: Access) -> str | None:
        """None for an access that may touch any key."""
        request = access.request
        if "Key" in request:
            return group_of(request["Key"])
        if "Item" in request:
            return group_of(self.checker.schema.key_of(request["Item"]))
        key = access.statement and access.statement.key(self.checker.schema.key_names)
        return group_of(key) if key else None

    def _is_draining(self, found: Found) -> bool:
        """A deep backlog is left to shrink by itself at first."""
        last_time = [self._fronts.get(front.group) for front in _fronts(found.live)]
        return any(
            front not in found.live
            and (found.complete or time.monotonic() - since > _DEEP_BACKLOG_SECONDS)
            for front, since in filter(None, last_time)
        )

    def _calm_state(self) -> State | None:
        try:
            if (state := self._note(self.mode.state())).phase == "calm":
                return state
            self._try_to_close()
        except failures.AWS_ERRORS:
            pass
        return None

    def _note(self, state: State) -> State:
        if state.phase == "calm":
            self._fallback.note_calm()
        else:
            self._fallback.note_buffering()
        return state

    def _find(
        self, accesses: Sequence[Access], patience: Patience, needs_grant: bool = True
    ) -> Found:
        while True:
            try:
                if (state := self._note(self.mode.state())).phase != "calm":
                    return self._read_markers(accesses, needs_grant)
                return self._find_dead(self._overtaking(state, accesses))
            except WriteError:
                raise
            except failures.AWS_ERRORS as error:
                overtaking = self._overtaking(self.mode.last_state(), accesses)
                if not overtaking and self._fallback.allows(error, needs_grant):
                    return Found()
                if not patience.wait():
                    raise unavailable(self.name, error, error) from error

    def _overtaking(self, state: State, accesses: Sequence[Access]) -> list[Access]:
        """The writes whose keys may have dead letters."""
        writes = [access for access in accesses if state.dead_keys and access.kind == "write"]
        return [write for write in writes if state.may_have_dead_letter(self.group(write))]

    def _find_dead(self, writes: Sequence[Access]) -> Found:
        if not writes:
            return Found()
        found = self._read_markers(writes, needs_grant=True)
        if not found.dead and time.monotonic() >= self._next_close:
            self._next_close = time.monotonic() + SWEEP_SECONDS
            with suppress(*failures.AWS_ERRORS):
                self.mode.update_dead_keys()
        return found

    def _read_markers(self, accesses: Sequence[Access], needs_grant: bool) -> Found:
        keyed = [(self.group(access), access) for access in accesses]
        groups = {group for group, _ in keyed if group}
        ranges = [a for group, a in keyed if not group and a.kind != "read"]
        written = {group for group, access in keyed if access.kind == "write"}
        markers: list[Marker] = []
        complete = False
        if ranges:
            try:
                markers, complete = _first(self.markers.of_table(), _MOST_SCANNED)
            except failures.AWS_ERRORS as error:
                if needs_grant or failures.code(error) != failures.DENIED:
                    raise
                self._fallback.warn(error)
                ranges = []
        elif len(groups) > _FEW_KEYS:
            with suppress(*failures.AWS_ERRORS):
                markers, complete = _first(self.markers.of_table(), PAGE_ROWS - 1)
        if not (ranges or complete):
            lists = [_first(self.markers.of_key(group), PAGE_ROWS - 1) for group in sorted(groups)]
            markers = [*chain.from_iterable(some for some, _ in lists)]
            complete = all(whole for _, whole in lists)
        markers = [m for m in markers if m.group in groups or any(_in(m, a) for a in ranges)]
        return Found(
            frozenset(m for m in markers if m.holds_key),
            frozenset(m for m in markers if m.state == "dead" and written & {m.group, None}),
            complete,
        )

    def _try_to_close(self) -> None:
        """Those who pay for the buffer being open close it. They also find stray markers."""
        if time.monotonic() < self._next_close:
            return
        self._next_close = time.monotonic() + SWEEP_SECONDS
        (before, seen), found = self._in_the_way, self.mode.close()
        if not found:
            self._next_close = time.monotonic() + 0.25
        elif time.monotonic() >= seen + SWEEP_SECONDS:
            self._in_the_way = found, time.monotonic()
            self._next_close = time.monotonic() + SWEEP_SECONDS
            self.outbox.sweep(_fronts(m for m in found if m.holds_key and m in before))


def _first(markers: Iterable[Marker], most_live: int) -> tuple[list[Marker], bool]:
    """Read until that many are live, and say whether those were all."""
    read = []
    for marker in markers:
        read.append(marker)
        if not (most_live := most_live - marker.holds_key):
            return read, False
    return read, True


def _fronts(markers: Iterable[Marker]) -> list[Marker]:
    """The first of each key's."""
    return [*{m.group: m for m in sorted(markers, key=lambda m: m.id, reverse=True)}.values()]


def _in(marker: Marker, access: Access) -> bool:
    """Whether a query or scan may reach the marker's item. A query names its partition."""
    if "KeyConditionExpression" not in access.request or not marker.partition:
        return True
    values = access.request.get("ExpressionAttributeValues", {}).values()
    return marker.partition in map(partition_of, values)
