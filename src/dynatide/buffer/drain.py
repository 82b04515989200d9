"""Apply a batch from the queue: keys side by side, and each key's writes in order."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from botocore.exceptions import ClientError
from msgspec.structs import replace

from dynatide.buffer import failures
from dynatide.buffer.dead_letters import send_dead_letter
from dynatide.buffer.markers import Marker, Markers
from dynatide.buffer.merge import merged
from dynatide.buffer.message import RETENTION_DAYS, VERSION, NewerFormatError, Sweep, Write, decode
from dynatide.buffer.mode import Mode
from dynatide.buffer.pace import Pace
from dynatide.buffer.replay import Outcome, RefusedError, replay
from dynatide.errors import CorruptRecordError

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_sqs import SQSClient

_WORK_SECONDS = 12  # no write starts later than this, which leaves time to finish and reply
_LONGEST_RETRY_SECONDS = 30
_EXPIRING_SECONDS = (RETENTION_DAYS - 1) * 86_400
_OLD_MARKER_SECONDS = 120  # version 1 sends a message within half this of its marker
_MOST_OVERTAKEN = 80  # a transaction has 100 steps
_OVERTAKEN = "Overtaken: its key was written since, or it has already been redriven."
_EXPIRING = f"Expiring: it waited {RETENTION_DAYS - 1} days, and SQS was about to delete it."


class OutOfTimeError(Exception):
    """This write gets no turn in this batch."""


class Delivery(NamedTuple):
    """A message as Lambda hands it over."""

    id: str
    receipt: str
    group: str
    body: str
    sent: float
    receives: int
    content: Write | Sweep | CorruptRecordError

    @classmethod
    def of(cls, record: Mapping[str, Any]) -> Delivery:
        about = record["attributes"]
        group, body = about["MessageGroupId"], record["body"]
        content: Write | Sweep | CorruptRecordError
        try:
            content = decode(body)
        except CorruptRecordError as problem:
            content = problem
        sent, receives = int(about["SentTimestamp"]) / 1000, int(about["ApproximateReceiveCount"])
        return cls(
            record["messageId"], record["receiptHandle"], group, body, sent, receives, content
        )


@dataclass
class Report:
    """Counts and error codes only, so that it can be logged."""

    outcomes: Counter[str]
    waiting_for: Counter[str]
    returned: list[str]  # the messages to deliver again
    waited_seconds: int  # the age of the oldest of those


@dataclass(frozen=True)
class Drain:
    table: str
    dynamodb: DynamoDBClient
    markers: Markers
    mode: Mode
    sqs: SQSClient
    queue_url: str
    dead_letter_url: str
    pace: Pace
    threads: bool = True  # False takes the keys in turn, so that a run can be repeated exactly

    def run(self, batch: Sequence[Delivery]) -> Report:
        groups: dict[str, list[Delivery]] = defaultdict(list)
        for delivery in batch:
            groups[delivery.group].append(delivery)
        deadline = self.pace.now() + _WORK_SECONDS
        if any(isinstance(d.content, Write) and d.content.stamp for d in batch):
            with suppress(*failures.AWS_ERRORS):  # a writer of version 1 announces nothing
                self.mode.keep_from_calm()
        keys = [_KeyDrain(self, deliveries, deadline) for deliveries in groups.values()]
        if self.threads and len(keys) > 1:
            with ThreadPoolExecutor(len(keys)) as pool:
                list(pool.map(_KeyDrain.run, keys))
        else:
            for key in keys:
                key.run()
        errors = [key.error for key in keys if key.error]
        if _short_of_capacity(errors):
            self.pace.slow_down()
        self._bring_back(keys)
        left = [delivery for key in keys for delivery in key.left]
        return Report(
            sum((key.outcomes for key in keys), Counter()),
            Counter(map(failures.code, errors)),
            [delivery.id for delivery in left],
            int(max((self.pace.now() - delivery.sent for delivery in left), default=0)),
        )

    def _bring_back(self, keys: list[_KeyDrain]) -> None:
        """Without this they return only after the queue's visibility timeout, minutes away."""
        entries: list[Any] = [
            {"Id": delivery.id, "ReceiptHandle": delivery.receipt, "VisibilityTimeout": key.rest()}
            for key in keys
            for delivery in key.left
        ]
        if entries:
            with suppress(*failures.AWS_ERRORS):
                self.sqs.change_message_visibility_batch(QueueUrl=self.queue_url, Entries=entries)


class _KeyDrain:
    """One key's share of a batch. It stops at the first write that has to wait."""

    def __init__(self, drain: Drain, deliveries: list[Delivery], deadline: float) -> None:
        self.left = deliveries
        self.outcomes: Counter[str] = Counter()
        self.error: Exception | None = None
        self._drain = drain
        self._deadline = deadline
        self._group = deliveries[0].group
        self._own: dict[str, Marker] = {}  # by write id, for writes not yet dealt with
        self._dead: dict[str, Marker] = {}

    def run(self) -> None:
        try:
            self._read_markers()
            while self.left:
                outcomes = self._settle_together() or [self._settle(self.left[0])]
                self.outcomes.update(outcomes)
                del self.left[: len(outcomes)]
        except Exception as error:  # whatever it is, it must not hold up the other keys
            self.error = error

    def rest(self) -> int:
        """Seconds until the next try."""
        return min(2 * self.left[0].receives - 1, _LONGEST_RETRY_SECONDS)

    def _read_markers(self) -> None:
        ids = [d.content.id or "~" for d in self.left if isinstance(d.content, Write | Sweep)]
        for marker in self._drain.markers.of_key(self._group, up_to=max(ids, default="0")):
            if marker.state == "dead":
                self._dead[marker.id] = marker
            elif not marker.cancelled_by:
                self._own[marker.id] = marker

    def _settle_together(self) -> list[str]:
        """Deal with several writes at the front in one call, if one write can stand for them."""
        writes = self._ordinary_writes()
        overwrites = [n for n, write in enumerate(writes) if write.action != "update"]
        if overwrites:  # the writes before a put or delete need not spend capacity
            writes = writes[: overwrites[-1] + 1]
            request, earlier = writes[-1].request, "superseded"
        else:
            request, earlier = (merged([w.request for w in writes]) or {}), "applied"
        if len(writes) > 1 and request:
            with suppress(RefusedError):  # then they go singly, to find the one at fault
                if self._replay(replace(writes[-1], request=request), writes) == "applied":
                    return [earlier] * (len(writes) - 1) + ["applied"]
        return []

    def _ordinary_writes(self) -> list[Write]:
        """Those at the front, up to the first message that needs attention of its own."""
        writes: list[Write] = []
        for delivery in self.left:
            write = delivery.content
            if not isinstance(write, Write) or write.id not in self._own or write in writes:
                break
            if write.redrive_of or write.stamp or self._expiring(delivery):
                break
            writes.append(write)
        return writes

    def _settle(self, delivery: Delivery) -> str:
        write = delivery.content
        if isinstance(write, Sweep):
            return self._sweep(write, delivery.sent)
        if isinstance(write, Write) and write.id not in self._own:
            return "duplicate"
        try:
            if isinstance(write, NewerFormatError):
                raise write  # a good write, which waits for the drainer to be upgraded
            if not isinstance(write, Write):
                raise RefusedError(f"Unreadable: {write}.")
            return self._apply(write)
        except RefusedError as refusal:
            return self._dead_letter(delivery, str(refusal))
        except (*failures.AWS_ERRORS, NewerFormatError, OutOfTimeError):
            if self._expiring(delivery):
                return self._dead_letter(delivery, _EXPIRING)
            raise

    def _apply(self, write: Write) -> str:
        if write.redrive_of:
            place = self._dead.get(write.origin)
            if place is None or place.cancelled_by:
                raise RefusedError(_OVERTAKEN)
        outcome = self._replay(write, [write])
        if outcome == "superseded":
            spent = [self._own.pop(write.id), self._dead.pop(write.origin, None)]
            self._drain.markers.remove(filter(None, spent))
        elif outcome == "cancelled":  # a marker has changed since it was read
            self._own, self._dead = {}, {}
            self._read_markers()
            if write.id in self._own:
                raise OutOfTimeError
        return outcome

    def _replay(self, write: Write, stands_for: Sequence[Write]) -> Outcome:
        drain = self._drain
        if not drain.pace.wait_turn(self._deadline):
            raise OutOfTimeError
        spent = [self._own[each.id] for each in stands_for]
        overtaken = [*self._dead.values()]  # they can no longer be redriven in order
        if write.redrive_of:
            spent.append(place := self._dead[write.origin])
            overtaken = [m for m in overtaken if (m.position, m.id) < (place.position, place.id)]
        drain.markers.remove(overtaken[_MOST_OVERTAKEN:])
        steps = [*map(drain.markers.spending, spent)]
        steps += map(drain.markers.removing, overtaken[:_MOST_OVERTAKEN])
        outcome = replay(drain.dynamodb, drain.table, write, self.left[0].sent, steps)
        if outcome == "applied":
            for marker in spent + overtaken:
                del (self._dead if marker.state == "dead" else self._own)[marker.id]
        return outcome

    def _sweep(self, sweep: Sweep, sent: float) -> str:
        """A marker that is still here has no message ahead of the sweep in the queue."""
        markers = self._drain.markers
        for marker in [m for m in self._own.values() if m.state == "live"]:
            if marker.version > 1:
                if marker.id == sweep.id:
                    markers.cancel(marker, "sweep")
                    del self._own[marker.id]
            elif marker.id == sweep.id or int(marker.id[:16]) / 1e6 < sent - _OLD_MARKER_SECONDS:
                # Its writer may yet send it and acknowledge it.
                self._own[marker.id] = replace(marker, state="abandoned")
                markers.add([self._own[marker.id]])
                markers.remove([marker])
        return "swept"

    def _dead_letter(self, delivery: Delivery, reason: str) -> str:
        """In an order that is safe to stop at any point."""
        drain, write = self._drain, delivery.content
        letter_id = write.id if isinstance(write, Write) else delivery.id
        send_dead_letter(
            drain.sqs, drain.dead_letter_url, letter_id, self._group, delivery.body, reason
        )
        if isinstance(write, Write):
            if not write.redrive_of and write.id not in self._dead:
                position = 1 + max((marker.position for marker in self._dead.values()), default=0)
                dead = Marker(self._group, "dead", write.id, VERSION, position=position)
                drain.markers.add([dead])
                self._dead[write.id] = dead
            if self._dead:
                drain.mode.keep_from_calm()
            drain.markers.remove([self._own.pop(write.id)])
        return "dead_lettered"

    def _expiring(self, delivery: Delivery) -> bool:
        return self._drain.pace.now() - delivery.sent > _EXPIRING_SECONDS


def _short_of_capacity(errors: list[Exception]) -> bool:
    """A hot key is no reason to slow the others. With no reason given, one key may be just that."""
    throttles = [
        failures.throttle_reasons(error)
        for error in errors
        if isinstance(error, ClientError) and failures.code(error) in failures.THROTTLES
    ]
    if any("KeyRange" not in reason for reasons in throttles for reason in reasons):
        return True
    return throttles.count([]) > 1
