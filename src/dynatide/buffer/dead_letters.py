"""Writes that could not be applied, each with its reason.

The queue has no redrive policy, because every receive counts towards one and a write may wait
for capacity through any number of them. Only the drain puts letters here.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from dynatide.buffer.errors import unavailable
from dynatide.buffer.markers import Marker, Markers
from dynatide.buffer.message import Write, decode
from dynatide.buffer.outbox import NotQueuedError, Outbox, Outgoing
from dynatide.buffer.patience import Patience
from dynatide.errors import CorruptRecordError

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient

_HOLD_SECONDS = 600


class Letter(NamedTuple):
    id: str
    reason: str
    failed_at: float
    group: str
    body: str
    write: Write | None  # None if this release cannot read it
    receipt: str


def send_dead_letter(
    sqs: SQSClient, url: str, letter_id: str, group: str, body: str, reason: str
) -> None:
    # DynamoDB's message can quote characters that SQS refuses.
    printable = reason.encode("unicode_escape").decode()[:1000]
    sqs.send_message(
        QueueUrl=url,
        MessageBody=body,
        MessageGroupId=letter_id,  # a group each, so that holding one letter hides no other
        MessageDeduplicationId=letter_id,
        MessageAttributes={
            "reason": {"DataType": "String", "StringValue": printable},
            "group": {"DataType": "String", "StringValue": group},
        },
    )


class DeadLetters:
    def __init__(self, sqs: SQSClient, url: str, markers: Markers, outbox: Outbox) -> None:
        self._markers = markers
        self._outbox = outbox
        self._sqs = sqs
        self._url = url
        self._held: dict[str, Letter] = {}

    @contextmanager
    def hold(self, limit: int) -> Iterator[list[Letter]]:
        """Up to `limit` letters, oldest write first. Those not removed go back afterwards."""
        try:
            while len(self._held) < limit and (messages := self._receive(limit - len(self._held))):
                self._held |= {message["MessageId"]: _letter(message) for message in messages}
            yield sorted(self._held.values(), key=lambda letter: letter.id)
        finally:
            entries: list[Any] = [
                {"Id": message_id, "ReceiptHandle": letter.receipt, "VisibilityTimeout": 0}
                for message_id, letter in self._held.items()
            ]
            self._held = {}
            for start in range(0, len(entries), 10):
                self._sqs.change_message_visibility_batch(
                    QueueUrl=self._url, Entries=entries[start : start + 10]
                )

    def remove(self, letter: Letter) -> None:
        self._sqs.delete_message(QueueUrl=self._url, ReceiptHandle=letter.receipt)
        self._held = {key: held for key, held in self._held.items() if held is not letter}

    def discard(self, letter: Letter) -> None:
        if letter.write:
            self._markers.remove([Marker(letter.group, "dead", letter.id)])
        self.remove(letter)

    def in_order(self, letters: list[Letter]) -> list[Letter]:
        """Each key's letters as they were queued, which their writers' clocks may contradict."""
        counts = Counter(letter.group for letter in letters if letter.write)
        positions = {
            marker.id: marker.position
            for group, count in counts.items()
            if count > 1
            for marker in self._markers.of_key(group, up_to="0")
        }
        return sorted(letters, key=lambda letter: (positions.get(letter.id, 0), letter.id))

    def redrive(self, letter: Letter, *, as_new: bool = False) -> bool:
        """Queue it again, in its old place in the key's order unless `as_new`.

        The drain sends it back here if that place is gone. False if it is unreadable.
        """
        if letter.write is None:
            return False
        write = replace(letter.write, redrive_of=letter.id)
        if as_new:
            write = replace(write, redrive_of=None, stamp=None)
        patience = Patience()
        while True:
            try:
                self._outbox.send([Outgoing(letter.group, write)])
                break
            except NotQueuedError as refusal:
                if not patience.wait(refusal.wait):
                    raise unavailable(self._outbox.table, refusal.cause, refusal.cause) from None
        self.remove(letter)
        return True

    def _receive(self, wanted: int) -> list[Any]:
        return self._sqs.receive_message(
            QueueUrl=self._url,
            MaxNumberOfMessages=min(wanted, 10),
            VisibilityTimeout=_HOLD_SECONDS,
            WaitTimeSeconds=1,  # a short poll can come back empty from a queue that is not
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["SentTimestamp"],
        ).get("Messages", [])


def _letter(message: Any) -> Letter:
    about = {k: v.get("StringValue", "") for k, v in message.get("MessageAttributes", {}).items()}
    write = None
    with suppress(CorruptRecordError):
        if "group" in about and isinstance(content := decode(message["Body"]), Write):
            write = content
    return Letter(
        id=write.origin if write else message["MessageId"],
        reason=about.get("reason", "No reason was recorded."),
        failed_at=int(message["Attributes"]["SentTimestamp"]) / 1000,
        group=about.get("group", ""),
        body=message["Body"],
        write=write,
        receipt=message["ReceiptHandle"],
    )
