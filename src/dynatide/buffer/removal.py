"""Take a buffer out of use: stop clients queueing, wait for the drain, and delete what is empty."""

import time
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from dynatide.buffer import failures, names
from dynatide.buffer.backlog import find_queue, queue_depth
from dynatide.buffer.fallback import SETTLE_SECONDS
from dynatide.buffer.markers import PAGE_ROWS, Marker, Markers
from dynatide.buffer.mode import Mode
from dynatide.buffer.outbox import SWEEP_SECONDS, Outbox
from dynatide.errors import DynatideError

if TYPE_CHECKING:
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_sqs import SQSClient

_POLL_SECONDS = SWEEP_SECONDS  # which also outlasts a lease
_NAME_FREE_SECONDS = 60  # SQS refuses a deleted queue's name for this long


class Removal:
    """`deletes` means that the queues and marker table are to go, so they must hold nothing."""

    def __init__(self, dynamodb: DynamoDBClient, sqs: SQSClient, table: str, deletes: bool) -> None:
        self._dynamodb, self._sqs, self._table, self.deletes = dynamodb, sqs, table, deletes
        self._markers = Markers(dynamodb, table)
        self.mode = Mode(self._markers)
        self._outbox = Outbox(table, self._markers, self.mode, lambda: sqs)
        self._queue = names.queue_name(table)
        self._dead_letter_queue = names.dead_letter_queue_name(table)
        self._seen: list[Marker] = []

    def is_draining(self) -> bool:
        """Call it _POLL_SECONDS apart, and it clears the markers of writers that crashed."""
        if not self._exists(self._table):
            return False
        if self._depth(self._queue):
            return True
        before, self._seen = self._seen, self._live_markers()
        self._outbox.sweep([marker for marker in self._seen if marker in before])
        return bool(self._seen)

    def why_undrained(self) -> str:
        return (
            f"The write buffer of {self._table} has not drained, and holds about"
            f" {self._depth(self._queue):,} writes. Its drainer's log says what they wait for,"
            " which is usually write capacity."
        )

    def why_not_empty(self) -> str:
        """Nothing if no write stands in the way of deleting it, or if it is not to be deleted."""
        if not self.deletes:
            return ""
        if self._depth(self._queue) or self._live_markers():
            return (
                f"The write buffer of {self._table} holds writes that cannot be applied, since the"
                f" table or the drainer has gone. To give them up, delete the queue {self._queue}."
            )
        if letters := self._depth(self._dead_letter_queue):
            return (
                f"The write buffer of {self._table} has dead letters ({letters:,}). Run `dynatide"
                f" buffer list {self._table}`, and redrive or discard them."
            )
        return ""

    def delete(self) -> None:
        """Raises, and keeps the queues, unless they are empty."""
        self.mode.disable()
        time.sleep(_POLL_SECONDS)
        self._refuse_unless_empty()
        # A writer of version 1 ignores the mode, but sends nothing that it has not marked.
        if self._exists(self._markers.name):
            self._dynamodb.delete_table(TableName=self._markers.name)
            self._dynamodb.get_waiter("table_not_exists").wait(
                TableName=self._markers.name, WaiterConfig={"Delay": 5, "MaxAttempts": 60}
            )
        queues = self._queue, self._dead_letter_queue
        if urls := [url for name in queues if (url := find_queue(self._sqs, name))]:
            time.sleep(SETTLE_SECONDS)
            self._refuse_unless_empty()
            for url in urls:
                self._sqs.delete_queue(QueueUrl=url)
            time.sleep(_NAME_FREE_SECONDS)

    def _refuse_unless_empty(self) -> None:
        if why := self.why_not_empty():
            raise DynatideError(why)

    def _live_markers(self) -> list[Marker]:
        """Some of them. Unlike SQS's counts they never lag, but they mean nothing with no queue."""
        if not (find_queue(self._sqs, self._queue) and self._exists(self._markers.name)):
            return []
        return [*islice((m for m in self._markers.of_table() if m.holds_key), PAGE_ROWS)]

    def _depth(self, queue: str) -> int:
        url = find_queue(self._sqs, queue)
        return queue_depth(self._sqs, url) if url else 0

    def _exists(self, table: str) -> bool:
        try:
            self._dynamodb.describe_table(TableName=table)
        except ClientError as error:
            if failures.code(error) != failures.NO_TABLE:
                raise
            return False
        return True


def drain(buffers: Sequence[Removal], until: float) -> list[Removal]:
    """Disable them and wait. Returns those that are still draining when the time is up.

    They must stay empty until SQS's counts have settled, which can take it past `until`.
    """
    for buffer in buffers:
        buffer.mode.disable()
    empty_since = None
    while buffers:
        if draining := [buffer for buffer in buffers if buffer.is_draining()]:
            if time.time() >= until:
                return draining
            empty_since = None
        elif empty_since is None:
            empty_since = time.time()
        elif time.time() - empty_since >= SETTLE_SECONDS:
            break
        time.sleep(_POLL_SECONDS)
    return []
