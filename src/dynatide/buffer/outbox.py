"""Put writes in the buffer: first their markers, then their messages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from dynatide.buffer import failures
from dynatide.buffer.backlog import queue_depth
from dynatide.buffer.errors import InvalidWriteError, UnknownOutcomeError
from dynatide.buffer.markers import Marker, Markers
from dynatide.buffer.message import SQS_MAX_BYTES, Sweep, Write, encode, new_id
from dynatide.buffer.mode import Mode
from dynatide.buffer.names import queue_address
from dynatide.buffer.patience import Patience, Timer

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

# A write is acknowledged only if it is sent this soon after its marker is added. So a marker that
# has been seen for longer either has its message in the queue or may be cancelled.
SEND_SECONDS = 5.0
SWEEP_SECONDS = 1.1 * SEND_SECONDS

_MAX_BODY_BYTES = SQS_MAX_BYTES - 4096  # a dead letter also carries its reason
_BATCH_MESSAGES = 10


class Outgoing(NamedTuple):
    group: str  # see `group_of`
    write: Write
    partition: str = ""


class NotQueuedError(Exception):
    """These writes will never be applied, so they may be tried again, either way."""

    def __init__(self, left: Sequence[Outgoing], cause: Exception | None, wait: float = 1) -> None:
        self.left, self.cause, self.wait = left, cause or TimeoutError(), wait


class Outbox:
    def __init__(
        self, table: str, markers: Markers, mode: Mode, connect: Callable[[], SQSClient]
    ) -> None:
        self.table = table
        self._markers = markers
        self._mode = mode
        self._connect = connect

    def send(self, writes: Sequence[Outgoing]) -> None:
        """Return only when all are safely queued. They must have different keys."""
        marked = {Marker.live(w.group, new_id(), w.partition): w for w in writes}
        messages = [_message(m, replace(w.write, id=m.id)) for m, w in marked.items()]
        sent, cause = self._send_in_time(messages, self._mark(marked))
        late = [marker for marker in marked if marker.id not in sent]
        if withdrawn := [marker for marker in late if self._withdraw(marker)]:
            self._markers.discard(withdrawn)
            raise NotQueuedError([marked[marker] for marker in withdrawn], cause)

    def sweep(self, markers: Sequence[Marker]) -> None:
        """Have the drain cancel any with no message. They must have been seen SWEEP_SECONDS ago."""
        messages = [_message(marker, Sweep(marker.id)) for marker in markers[:_BATCH_MESSAGES]]
        if messages:
            with suppress(*failures.AWS_ERRORS):  # whoever meets them next asks again
                sqs, url = self._queue
                sqs.send_message_batch(QueueUrl=url, Entries=messages)

    def depth(self) -> int:
        return queue_depth(*self._queue)

    @cached_property
    def _queue(self) -> tuple[SQSClient, str]:
        sqs = self._connect()
        return sqs, sqs.get_queue_url(**queue_address(self.table))["QueueUrl"]

    def _mark(self, marked: dict[Marker, Outgoing]) -> Timer:
        """Add the markers, and return the time that is left for the send."""
        timer = cause = None
        wait = 1.0
        try:
            _ = self._queue  # first, so that nothing is announced for a queue that is missing
            if not (wait := self._mode.open()):
                timer = Timer(SEND_SECONDS)
                self._markers.add(marked)
                # If the lease still holds, whoever closes the buffer will find these markers.
                if not (wait := self._mode.open()):
                    return timer
        except failures.AWS_ERRORS as error:
            cause, wait = error, 1.0
        if timer:
            self._markers.discard(marked)
        raise NotQueuedError([*marked.values()], cause, wait)

    def _send_in_time(self, messages: list[Any], timer: Timer) -> tuple[set[str], Exception | None]:
        """The ids that SQS confirmed in time, and the last error."""
        sqs, url = self._queue
        sent: set[str] = set()
        cause: Exception | None = None
        patience = Patience(0.5)  # then the table gets another try
        while True:
            for batch in _batches([message for message in messages if message["Id"] not in sent]):
                try:
                    reply = sqs.send_message_batch(QueueUrl=url, Entries=batch)
                except failures.AWS_ERRORS as error:
                    cause = error
                    break
                if not timer.is_running():
                    return sent, cause
                sent.update(message["Id"] for message in reply.get("Successful", ()))
                for failed in reply.get("Failed", ()):
                    cause = failures.with_code(failed["Code"], "SendMessageBatch")
            if len(sent) == len(messages) or not patience.wait():
                return sent, cause

    def _withdraw(self, marker: Marker) -> bool:
        """Its message may have arrived. False if it did, and the drain has dealt with it."""
        patience = Patience()
        while True:
            try:
                return self._markers.cancel(marker, "writer")
            except failures.AWS_ERRORS as error:
                if not patience.wait():
                    raise UnknownOutcomeError.instead_of(
                        error,
                        "SQS did not confirm the write, and it could not be withdrawn."
                        " It will be applied once or not at all",
                    ) from error


def _message(marker: Marker, content: Write | Sweep) -> Any:
    body = encode(content)
    if len(body) > _MAX_BODY_BYTES:
        raise InvalidWriteError("the update's values are too large to queue; split it")
    return {
        "Id": marker.id,
        "MessageBody": body,
        "MessageGroupId": marker.group,
        "MessageDeduplicationId": f"{content.action}-{marker.id}",
    }


def _batches(messages: list[Any]) -> Iterator[list[Any]]:
    batch: list[Any] = []
    size = 0
    for message in messages:
        if len(batch) == _BATCH_MESSAGES or size + len(message["MessageBody"]) > SQS_MAX_BYTES:
            yield batch
            batch, size = [], 0
        size += len(message["MessageBody"])
        batch.append(message)
    yield batch
