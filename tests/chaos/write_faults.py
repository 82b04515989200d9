"""Generated programs on the write buffer under seeded faults, checked for linearizability.

Three writers, with clocks up to an hour apart, and two drainers run side by side. Any call may
stall, fail, lose its reply or kill its caller, and the table is throttled in spells.
"""

import random
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from types import SimpleNamespace
from typing import Any

import boto3
from botocore.exceptions import BotoCoreError, ClientError, ReadTimeoutError
from greenlet import getcurrent
from tests.chaos.histories import Event, Operation, linearize
from tests.chaos.scheduler import Scheduler

from dynatide import BufferUnavailableError, NotDeferredError, buffer_writes
from dynatide.buffer.markers import PARTITION_KEY, SORT_KEY
from dynatide.buffer.names import marker_table_name
from dynatide.buffer.pace import Pace
from dynatide.emulation.buffers import BufferAccount
from dynatide.emulation.calls import Call, Crash, Json, Refusal
from dynatide_lambdas.drainer import Drainer

TABLE = "orders"
_MARKERS, _MARKER_KEY = marker_table_name(TABLE), (PARTITION_KEY, SORT_KEY)
_KINDS = (
    *("put", "put", "add", "add", "add", "set", "delete", "batch write"),
    *("get", "get", "batch get", "get both", "put if", "add and return", "transact"),
)
_SKEWS = (-1800, 0, 1800)
_OPERATIONS_EACH = 8
_DIRECT_WRITES = ("PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem")


class WriteFaults:
    """`kinds` and `chances` narrow the operations and change the faults' usual chances."""

    def __init__(self, account: BufferAccount, kinds=_KINDS, chances=None) -> None:
        self._kinds, self._chances = kinds, chances or {}
        self.counts: Counter[str] = Counter()
        self.order: list[Event] = []  # the one that explains the last round
        self._account = account
        self._scheduler = Scheduler(account)
        self._random = random.Random()
        self._faulty = False
        account.calls = deque(maxlen=100)
        account.add_table(TABLE, None)
        self._buffer = account.add_buffer(TABLE, wake=False)
        session = boto3.Session()
        session.events.register_first("before-send", self._travel)
        session.events.register("response-received", self._travel)
        session.events.register("response-received", self._note_trouble)
        self._plain = session.resource("dynamodb").Table(TABLE)
        self._writers = [session.resource("dynamodb").Table(TABLE) for _ in _SKEWS]
        for writer in self._writers:
            buffer_writes(writer.meta.client, [TABLE], sqs=session.client("sqs"))
            writer.meta.client.meta.events.register("after-call", self._count_buffered)
        environment = self._buffer.environment
        self._drainers = [Drainer(session, environment, Pace(), threads=False) for _ in range(2)]
        account.before.append(self._before)
        account.after.append(self._after)

    def round(self, seed: int) -> list[str]:
        """Run a program on two fresh items, let the buffer drain, and describe what is wrong."""
        self._start_from_calm()
        self._random.seed(seed)
        random.seed(seed)  # for the SDK's pauses
        self._names = [f"{seed}-{name}" for name in "ab"]
        self._history: list[Event] = []
        self._deliveries: list[Json] = []
        spike = self._account.now + self._random.uniform(0.5, 3)
        self._spells = {"throttles": (spike, True)}  # until when, and whether each is active
        self._stalls = self._random.choice((0.003, 0.01, 0.08))
        self._throttling = self._random.choice((0.3, 0.6))
        self._gaps = self._random.choice(((0, 0.1, 0.3, 1), (0, 0, 0, 0.1, 0.5, 1.2, 6)))
        self._number, self._writing, self._faulty = 0, len(self._writers), True
        actors = {partial(self._write, w): s for w, s in zip(self._writers, _SKEWS, strict=True)}
        self._scheduler.run(actors | {partial(self._drain, each): 0 for each in self._drainers})
        self._faulty = False
        self._buffer.drain()
        for event in self._deliveries[-2:]:
            self._buffer.invoke(event)
        self._account.advance(1)
        last, now = Operation("get both", 0, 0), self._account.now
        self._history.append(Event(last, now, now, *last.make(self._plain, self._names), True))

        self.order = linearize(self._history) or []
        wrong = [] if self.order else [f"seed {seed}: no order explains {self._history}"]
        if len(self._buffer.queue) or len(self._buffer.dead_letters):
            wrong.append(f"seed {seed}: writes were left in a queue")
        return wrong

    def network(self, operation: str, send: Callable[[], Json]) -> Json:
        """The same delays, for a call that skips botocore and so its events."""
        self._travel(operation)
        try:
            reply = send()
        except Exception:
            self._travel(operation)
            self._note_trouble(None, operation)
            raise
        self._travel(operation)
        return reply

    @property
    def _own(self) -> SimpleNamespace:
        """What has befallen the running actor's present operation."""
        return vars(getcurrent()).setdefault("faults", SimpleNamespace(lost=0, delayed=False))

    def _start_from_calm(self) -> None:
        markers = self._plain.meta.client
        for row in markers.scan(TableName=_MARKERS)["Items"]:
            markers.delete_item(TableName=_MARKERS, Key={name: row[name] for name in _MARKER_KEY})
        self._account.advance(60)

    def _write(self, table: Any) -> None:
        seen = [0, 0]
        try:
            for _ in range(_OPERATIONS_EACH):
                time.sleep(self._random.choice(self._gaps))
                self._number += 1
                key = self._random.choice((0, 0, 1))
                operation = Operation(
                    self._random.choice(self._kinds), key, self._number, seen[key]
                )
                answers = self._make(operation, table)
                if operation.kind == "get" and answers:
                    seen[key] = answers[0][1] if answers[0] else 0
                elif answers and not operation.kind.startswith(("get", "batch get")):
                    seen[key] = operation.number
        finally:
            self._writing -= 1

    def _make(self, operation: Operation, table: Any) -> list[Any] | None:
        began, answers, ended, maybe = self._account.now, None, inf, 1
        self._own.lost, self._own.delayed = 0, False
        try:
            answers, maybe = operation.make(table, self._names), 0
            ended = self._account.now
        except NotDeferredError, BufferUnavailableError:
            maybe = int(operation.kind == "batch write")  # the others changed nothing
        except ClientError, BotoCoreError, Crash:
            pass
        self.counts["operations"] += 1
        self.counts["acknowledged" if answers else "unknown" if maybe else "refused"] += 1
        if not operation.kind.startswith("add"):
            maybe += self._own.lost  # as in boto3, each try that lost its reply may have landed
        for n, part in enumerate(operation.parts()):
            events = [Event(part, began, ended)] * maybe
            if answers:
                events.append(Event(part, began, ended, answers[n], certain=True))
            for event in events:
                self._history += event.item_by_item() if self._own.delayed else [event]
        return answers

    def _drain(self, drainer: Drainer) -> None:
        queue = self._buffer.queue
        while self._writing:
            time.sleep(self._random.choice((0.02, 0.3, 1, 3)))
            again = self._deliveries and self._happens("duplicate deliveries", 0.1)
            event = self._random.choice(self._deliveries[-2:]) if again else queue.receive_event()
            if not event["Records"]:
                continue
            self._deliveries.append(event)
            with suppress(Crash):
                reply = drainer(event)
                if not self._happens("lost acknowledgements", 0.1):
                    queue.acknowledge(event, reply)
                    continue
            for record in event["Records"]:  # sooner than the queue would, or the round is over
                with suppress(Refusal):
                    handle = record["receiptHandle"]
                    queue.change_message_visibility(
                        {"ReceiptHandle": handle, "VisibilityTimeout": 2}
                    )

    def _note_trouble(self, response_dict: Any, event_name: str, **_: Any) -> None:
        if "Transact" not in event_name and (response_dict or {}).get("status_code") != 200:
            self._own.delayed = True

    def _travel(self, event_name: str, **_: Any) -> None:
        if self._faulty and "SendMessage" in event_name and self._happens("slow sends", 0.01):
            time.sleep(12)
        stalls = self._faulty and self._happens("stalls", self._stalls)
        self._own.delayed = stalls or self._own.delayed
        time.sleep(self._random.choice((0.6, 1.5, 3, 9)) if stalls else 0.002)

    def _before(self, call: Call) -> None:
        if not self._faulty:
            return
        if self._happens("crashes", 0.005):
            raise Crash
        if self._happens("server errors", 0.02):
            raise Refusal("InternalServerError", status=500)
        if call.service == "sqs":
            trouble = self._spell("SQS outages", 0.05)
        elif _writes_to_table(call):
            trouble = self._spell("throttles", self._throttling)
        else:
            trouble = _MARKERS in _tables(call) and self._spell("marker outages", 0.03)
        if trouble:
            raise Refusal("ThrottlingException")

    def _after(self, call: Call) -> None:
        if not self._faulty:
            return
        if self._happens("crashes", 0.005):
            raise Crash
        if self._happens("lost replies", 0.1 if _writes_to_table(call) else 0.03):
            if call.operation in _DIRECT_WRITES and _writes_to_table(call):
                self._own.lost += 1
            raise ReadTimeoutError(endpoint_url="emulated")

    def _count_buffered(self, parsed: Json, **_: Any) -> None:
        self.counts["buffered"] += parsed.get("ResponseMetadata", {}).get("Buffered", 0)

    def _spell(self, fault: str, chance: float) -> bool:
        """A fault that comes and goes, for a few seconds at a time."""
        until, active = self._spells.get(fault, (0, False))
        if self._account.now >= until:
            active = self._random.random() < self._chances.get(fault, chance)
            self._spells[fault] = self._account.now + self._random.uniform(0.5, 5), active
        self.counts[fault] += active
        return active

    def _happens(self, fault: str, chance: float) -> bool:
        happens = self._random.random() < self._chances.get(fault, chance)
        self.counts[fault] += happens
        return happens


def _tables(call: Call) -> list[str]:
    steps = [step for item in call.params.get("TransactItems", ()) for step in item.values()]
    named = [part.get("TableName") for part in (call.params, *steps)]
    return [*call.params.get("RequestItems", named)]


def _writes_to_table(call: Call) -> bool:
    return call.operation in (*_DIRECT_WRITES, "TransactWriteItems") and TABLE in _tables(call)
