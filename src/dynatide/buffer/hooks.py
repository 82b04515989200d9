"""`buffer_writes`: put the buffer under a boto3 client, through botocore's events."""

import threading
from collections.abc import Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary, proxy

from dynatide.buffer import operations
from dynatide.buffer.attempt import ATTEMPT, Json
from dynatide.buffer.call import Call, Options
from dynatide.buffer.connect import sqs_beside
from dynatide.buffer.table import TableBuffer
from dynatide.errors import InputError

if TYPE_CHECKING:
    from mypy_boto3_sqs import SQSClient


_PARAMS, _CALL = "dynatide_params", "dynatide_call"  # places in botocore's context for a request
_IN_ORDER = Options(queues=False, stale_reads=False, reads_need_grant=False)

# Set by `BufferedTable` for the one call that it is about to make.
next_call: ContextVar[Options | None] = ContextVar(_CALL, default=None)


def buffer_writes[Client](
    client: Client,
    tables: Iterable[str],
    *,
    sqs: SQSClient | None = None,
    stale_reads: bool = False,
) -> Client:
    """Buffer this DynamoDB client's throttled writes to these tables, and return the client.

    `sqs` defaults to a client with the same credentials and Region. With `stale_reads`, a read
    waits for buffered writes only if it asks for `ConsistentRead`.
    """
    names = [tables] if isinstance(tables, str) else [*tables]
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("buffer_writes needs tables=[...], with the tables' names or ARNs.")
    hooks = Hooks.of(client)
    for name in names:
        hooks.add(name, sqs)
        hooks.options[name] = Options(queues=True, stale_reads=stale_reads, reads_need_grant=True)
    return client


class Hooks:
    """A client has one set, however many tables are buffered and however often that is asked."""

    _installed: ClassVar[WeakKeyDictionary[Any, Hooks]] = WeakKeyDictionary()
    _lock = threading.Lock()

    @classmethod
    def of(cls, client: Any) -> Hooks:
        model = getattr(getattr(client, "meta", None), "service_model", None)
        if not model or model.service_name != "dynamodb":
            raise InputError(
                "buffer_writes needs a DynamoDB client. For a resource or a Table, pass its"
                " .meta.client."
            )
        with cls._lock:
            if client not in cls._installed:
                cls._installed[client] = cls(proxy(client))
            return cls._installed[client]

    def __init__(self, client: Any) -> None:
        self.options: dict[str, Options] = {}
        self._client = client
        self._buffers: dict[str, TableBuffer] = {}
        self._aliases: dict[str, str] = {}
        self._sqs: dict[str, SQSClient] = {}
        self._signer: Any = None
        for operation in operations.OPERATIONS:
            for event, hook in (
                ("before-parameter-build", self._note_params),
                ("before-call", self._start),
                ("needs-retry", self._next_try),
                ("after-call", self._finish),
                ("after-call-error", self._fail),
            ):
                client.meta.events.register(f"{event}.dynamodb.{operation}", hook)
            if "Transact" in operation:
                event = f"request-created.dynamodb.{operation}"
                client.meta.events.register(event, self._before_try)

    def add(self, table: str, sqs: SQSClient | None) -> TableBuffer:
        def connect() -> SQSClient:
            return self._sqs.get(table) or sqs_beside(self._client, self._signer)

        if sqs:
            self._sqs[table] = sqs
        with self._lock:
            if table not in self._buffers:
                self._buffers[table] = TableBuffer(self._client, table, connect)
        return self._buffers[table]

    def _buffer_for(self, table: str) -> TableBuffer | None:
        """A table may be called by its name in one place and by its ARN in another."""
        if table not in self._buffers and table not in self._aliases:
            name = table.rpartition("/")[2]
            alike = [given for given in [*self._buffers] if given.rpartition("/")[2] == name]
            if not alike or name not in (table, *alike):  # two ARNs are two tables
                return None
            arn = self._client.describe_table(TableName=name)["Table"]["TableArn"]
            self._aliases[table] = {name: arn, arn: name}.get(table, "")
        return self._buffers.get(table) or self._buffers.get(self._aliases[table])

    def _note_params(self, params: Json, context: Json, **_: Any) -> None:
        context[_PARAMS] = params, next_call.get()
        next_call.set(None)

    def _start(self, model: Any, params: Json, request_signer: Any, context: Json, **_: Any) -> Any:
        if ATTEMPT in context:
            return None
        self._signer = request_signer
        request, options = context.pop(_PARAMS)
        tables = operations.tables_in(model.name, request)
        buffers = {table: found for table in tables if (found := self._buffer_for(table))}
        if not buffers:
            return None
        if options is None:
            each = [self.options.get(buffer.name, _IN_ORDER) for buffer in buffers.values()]
            options = Options(*map(all, zip(*each, strict=True)))
        call = context[_CALL] = Call(self._client, model.name, buffers, options, params)
        return call.start()

    def _before_try(self, request: Any, **_: Any) -> None:
        if call := request.context.get(_CALL):
            call.before_try()

    def _next_try(
        self, request_dict: Json, response: Any, caught_exception: Any, attempts: int, **_: Any
    ) -> float | None:
        call: Call | None = request_dict["context"].get(_CALL)
        return call.next_try(response, caught_exception, attempts) if call else None

    def _finish(self, http_response: Any, parsed: Json, context: Json, **_: Any) -> None:
        if call := context.get(_CALL):
            call.finish(http_response.status_code, parsed)

    def _fail(self, exception: Exception, context: Json, **_: Any) -> None:
        if call := context.get(_CALL):
            call.fail(exception)
