"""`BufferedTable`: a boto3 table whose throttled writes go to a queue."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from dynatide.buffer.call import BUFFERED, Options
from dynatide.buffer.hooks import Hooks, next_call
from dynatide.buffer.operations import BATCH_ITEMS

if TYPE_CHECKING:
    from mypy_boto3_dynamodb.service_resource import Table
    from mypy_boto3_sqs import SQSClient


class WriteResult(dict[str, Any]):
    """boto3's reply. A buffered write gets one of the same shape."""

    @property
    def buffered(self) -> bool:
        return BUFFERED in self.get("ResponseMetadata", ())


class BufferedTable:
    """Wraps a boto3 table. The arguments are those of `buffer_writes`.

    Other calls on the table's client, such as transactions, stay behind its buffered writes.
    A role with no grant on the buffer can still read, but sees only what has been drained.
    """

    def __init__(
        self, table: Table, *, sqs: SQSClient | None = None, stale_reads: bool = False
    ) -> None:
        self._table = table
        self._buffer = Hooks.of(table.meta.client).add(table.name, sqs)
        self._options = Options(queues=True, stale_reads=stale_reads, reads_need_grant=False)

    def put_item(self, **request: Any) -> WriteResult:
        return WriteResult(self._call(self._table.put_item, request))

    def update_item(self, **request: Any) -> WriteResult:
        return WriteResult(self._call(self._table.update_item, request))

    def delete_item(self, **request: Any) -> WriteResult:
        return WriteResult(self._call(self._table.delete_item, request))

    def get_item(self, **request: Any) -> dict[str, Any]:
        return self._call(self._table.get_item, request)

    def batch_writer(self, overwrite_by_pkeys: Sequence[str] | None = None) -> BatchWriter:
        """The newest write to a key always wins, so `overwrite_by_pkeys` changes nothing."""
        return BatchWriter(self._buffer.checker.schema.key_names, self._write_batch)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._table, name)

    def _write_batch(self, writes: list[Any]) -> dict[str, Any]:
        batch = {"RequestItems": {self._table.name: writes}}
        return self._call(self._table.meta.client.batch_write_item, batch)

    def _call(self, method: Callable[..., Any], request: dict[str, Any]) -> dict[str, Any]:
        token = next_call.set(self._options)
        try:
            reply: dict[str, Any] = method(**request)
        finally:
            next_call.reset(token)
        return reply


class BatchWriter:
    """Writes are acknowledged when the `with` block ends. `buffered` counts those queued."""

    def __init__(self, key_names: list[str], send: Callable[[list[Any]], dict[str, Any]]) -> None:
        self.buffered = 0
        self._key_names = key_names
        self._send = send
        self._writes: dict[tuple[Any, ...], Any] = {}  # DynamoDB refuses a key twice in a batch

    def put_item(self, Item: dict[str, Any]) -> None:
        self._add(Item, {"PutRequest": {"Item": dict(Item)}})

    def delete_item(self, Key: dict[str, Any]) -> None:
        self._add(Key, {"DeleteRequest": {"Key": dict(Key)}})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()

    def _add(self, item: dict[str, Any], write: Any) -> None:
        key = (item.get(name) for name in self._key_names)
        self._writes[tuple(bytes(v) if isinstance(v, bytearray) else v for v in key)] = write
        if len(self._writes) >= BATCH_ITEMS:
            self._flush()

    def _flush(self) -> None:
        writes, self._writes = [*self._writes.values()], {}
        while writes:
            reply = self._send(writes)
            self.buffered += reply.get("ResponseMetadata", {}).get(BUFFERED, 0)
            writes = [w for left in reply.get("UnprocessedItems", {}).values() for w in left]
