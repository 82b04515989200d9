"""boto3 clients with explicit retries and timeouts, since boto3's defaults change by release."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from copy import copy
from itertools import islice
from math import ceil
from threading import Event, Lock
from time import monotonic
from typing import TYPE_CHECKING, Any, cast

from botocore.config import Config

if TYPE_CHECKING:
    from boto3 import Session
    from mypy_boto3_application_autoscaling import ApplicationAutoScalingClient
    from mypy_boto3_cloudformation import CloudFormationClient
    from mypy_boto3_cloudwatch import CloudWatchClient
    from mypy_boto3_dynamodb import DynamoDBClient
    from mypy_boto3_sns import SNSClient
    from mypy_boto3_sqs import SQSClient


WORKERS = 16
STRAGGLER_SECONDS = 0.5  # the longest that one table's slow call holds up the others
_MANY = 50
_AHEAD = 8  # enough to hide a few calls' wait, and few enough that what was prepared stays fresh


class Clients:
    """Each client is built on first use, so a caller pays only for the services that it needs."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._region: str | None = None  # the session's
        self._built: dict[tuple[str, str | None, int, int, bool], Any] = {}
        self._lock = Lock()  # clients are safe to share between threads; a session is not

    def in_region(self, region: str) -> Clients:
        """With the same session, and so the same lock and the clients that it has built."""
        other = copy(self)
        other._region = region
        return other

    @property
    def dynamodb(self) -> DynamoDBClient:
        return cast("DynamoDBClient", self._client("dynamodb"))

    @property
    def updates(self) -> DynamoDBClient:
        """For UpdateTable, which has no compare-and-set: a retry could undo another writer."""
        return cast("DynamoDBClient", self._client("dynamodb", attempts=1))

    @property
    def cloudwatch(self) -> CloudWatchClient:
        return cast("CloudWatchClient", self._client("cloudwatch"))

    @property
    def recent_metrics(self) -> CloudWatchClient:
        """For GetMetricData when a raise may be waiting. Timestamps may be Unix seconds."""
        return cast("CloudWatchClient", self._client("cloudwatch", attempts=2, plain=True))

    @property
    def old_metrics(self) -> CloudWatchClient:
        """For GetMetricData over days, which is slow and rate-limited. Timestamps as above."""
        return cast("CloudWatchClient", self._client("cloudwatch", 6, seconds=30, plain=True))

    @property
    def sqs(self) -> SQSClient:
        return cast("SQSClient", self._client("sqs", seconds=25))  # a long poll takes up to 20

    @property
    def sns(self) -> SNSClient:
        return cast("SNSClient", self._client("sns"))

    @property
    def scaling(self) -> ApplicationAutoScalingClient:
        return cast("ApplicationAutoScalingClient", self._client("application-autoscaling"))

    @property
    def scaling_updates(self) -> ApplicationAutoScalingClient:
        """For a target's minimum, which has no compare-and-set either."""
        client = self._client("application-autoscaling", attempts=1)
        return cast("ApplicationAutoScalingClient", client)

    @property
    def cloudformation(self) -> CloudFormationClient:
        return cast("CloudFormationClient", self._client("cloudformation"))

    @property
    def tagging(self) -> Any:
        return self._client("resourcegroupstaggingapi")

    @property
    def logs(self) -> Any:
        return self._client("logs", attempts=2)  # a raise may be waiting

    @property
    def sts(self) -> Any:
        return self._client("sts")

    @property
    def functions(self) -> Any:
        return self._client("lambda", seconds=40)  # a reply may wait for a cold start

    def _client(
        self, service: str, attempts: int = 3, seconds: int = 5, plain: bool = False
    ) -> Any:
        key = (service, self._region, attempts, seconds, plain)
        with self._lock:
            if key not in self._built:
                config = Config(
                    retries={"mode": "standard", "total_max_attempts": attempts},
                    connect_timeout=2,
                    read_timeout=seconds,
                    tcp_keepalive=True,  # Lambda purges idle connections
                    max_pool_connections=WORKERS,
                    parameter_validation=not plain,  # slow for 500 queries, all of one shape
                )
                client = self.session.client(service, self._region, config=config)  # type: ignore[call-overload]
                if plain:
                    client.meta.events.register("before-parse.*.GetMetricData", plain_json)
                self._built[key] = client
            return self._built[key]


def plain_json(
    response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object
) -> None:
    # botocore makes a zoned datetime of every point, which is nearly all the cost of a long read.
    # A reply in another protocol, such as CBOR, is left to it.
    if response_dict["status_code"] == 200 and response_dict["body"].startswith(b"{"):
        customized_response_dict.update(json.loads(response_dict["body"]))
        response_dict["body"] = b"{}"


def in_parallel[T, R](call: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Overlap the waits of many AWS calls. Results keep the items' order."""
    todo = list(items)
    if min(len(todo), WORKERS) <= 1:
        return [call(item) for item in todo]
    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(call, todo))


def try_each[T, R](
    call: Callable[[T], R], items: Sequence[T], patience: float = 5.0
) -> list[R | Exception]:
    """Parallel reads in which a failure, or a call that hangs, spoils only its own result.

    Once most have answered, and all have started, the rest get only a moment more.
    """

    def attempt(item: T) -> R | Exception:
        try:
            return call(item)
        except Exception as error:
            return error

    if WORKERS == 1 or not items:
        return [attempt(item) for item in items]
    pool, started = ThreadPoolExecutor(WORKERS), monotonic()
    futures = [pool.submit(attempt, item) for item in items]
    most = len(items) - min(WORKERS - 1, len(items) // 2)
    with suppress(TimeoutError):
        list(islice(as_completed(futures, patience + 0.02 * len(items)), most))
        usual = (monotonic() - started) / ceil(most / WORKERS)
        wait(futures, min(patience, STRAGGLER_SECONDS + usual))
    results = [f.result() if f.done() else TimeoutError("AWS was slow to answer") for f in futures]
    pool.shutdown(wait=False, cancel_futures=True)
    return results


def in_turn[T, R](
    items: Sequence[T],
    prepare: Callable[[T], R],
    step: Callable[[T, R], None],
    finish: Callable[[T], None],
    may_pair: Callable[[], bool],
) -> None:
    """Take `step` for one item at a time, in order, while its neighbours prepare and finish.

    One that is slow loses its claim to the turn, and goes on beside the next. While many are
    waiting and `may_pair()` is true, they go two at a time.
    """
    if min(len(items), WORKERS) <= 1:
        for item in items:
            step(item, prepare(item))
            finish(item)
        return

    def take_turn(item: T, prepared: Future[R], done: Event) -> None:
        try:
            step(item, prepared.result())
        finally:
            done.set()
        finish(item)

    with ThreadPoolExecutor(WORKERS) as ahead, ThreadPoolExecutor(WORKERS) as pool:
        prepared = [ahead.submit(prepare, item) for item in items[:_AHEAD]]
        turns, under_way = [], deque[Event]()
        for n, item in enumerate(items):
            under_way.append(Event())
            turns.append(pool.submit(take_turn, item, prepared[n], under_way[-1]))
            while len(under_way) >= (2 if len(items) - n > _MANY and may_pair() else 1):
                under_way.popleft().wait(STRAGGLER_SECONDS)
            prepared += [ahead.submit(prepare, later) for later in items[n + _AHEAD :][:1]]
        for turn in turns:
            turn.result()


def chunks[T](items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
