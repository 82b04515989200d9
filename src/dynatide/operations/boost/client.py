"""`dynatide.boost`: ask a deployed stack for capacity, with no right but to call its function."""

import json
import os
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from math import ceil

import boto3
from msgspec import json as typed_json
from msgspec import to_builtins
from msgspec.structs import replace

from dynatide.aws.clients import Clients
from dynatide.errors import BoostPendingError, BoostRefusedError, DynatideError, InputError
from dynatide.operations.boost.messages import BoostInfo, Reply, Request
from dynatide.operations.deployed import stack_output

FUNCTION_OUTPUT = "BoostFunction"
WAIT_SECONDS = 45 * 60  # from the boost's start; a raise that splits partitions is slow
_POLL_SECONDS = 15
_ERRORS = {kind.__name__: kind for kind in (BoostPendingError, BoostRefusedError, InputError)}

Service = Callable[[object], Reply]  # takes a request as JSON's types


def boost(
    table: str,
    *,
    read: int | None = None,
    write: int | None = None,
    duration: timedelta | str | float,
    at: datetime | None = None,
    wait: bool = False,
    indexes: Sequence[str] | None = None,
    id: str | None = None,
    stack: str = "Dynatide",
    session: boto3.Session | None = None,
) -> BoostInfo:
    """Put a floor under a table and its GSIs, or under the table and the GSIs in `indexes`.

    `duration` is a timedelta, seconds, or text such as "2h". `at` needs a time zone.
    Raises `BoostRefusedError` if the boost cannot be met, and `BoostPendingError` if `wait` runs
    out, which leaves the boost standing.
    """
    if isinstance(duration, timedelta):
        duration = duration.total_seconds()
    if isinstance(indexes, str):
        indexes = [indexes]
    request = Request(
        table,
        read or 0,
        write or 0,
        duration if isinstance(duration, str) else f"{ceil(duration / 60)}m",
        at,
        None if indexes is None else tuple(indexes),
        id,
    )
    service = connect(Clients(session or boto3.Session()), stack)
    (made,) = submit(service, request).boosts
    if wait:
        wait_for(service, request, made)
    return made


def cancel_boost(
    table: str,
    id: str | None = None,
    *,
    stack: str = "Dynatide",
    session: boto3.Session | None = None,
) -> list[BoostInfo]:
    """End that boost, or all of the table's. Returns those that were still standing."""
    service = connect(Clients(session or boto3.Session()), stack)
    return service(to_builtins(Request(table, id=id, cancel=True))).boosts


def connect(clients: Clients, stack: str) -> Service:
    if (function := stack_output(clients, stack, FUNCTION_OUTPUT)) is None:
        raise InputError(
            f"There is no Dynatide stack named {stack} in {clients.session.region_name}, or it is"
            " from a release without boosts. Run `cdk deploy`, or check its name and Region."
        )
    return partial(_invoke, clients, function)


def submit(service: Service, request: Request) -> Reply:
    """With an id, so that the SDK's retry of a lost reply makes no second boost."""
    return service(to_builtins(replace(request, id=request.id or os.urandom(4).hex())))


def wait_for(service: Service, request: Request, made: BoostInfo) -> Reply:
    again = to_builtins(replace(request, id=made.id, wait=True))
    start = made.start.timestamp()
    deadline = min(max(start, time.time()) + WAIT_SECONDS, made.end.timestamp())
    while True:
        time.sleep(min(max(_POLL_SECONDS, start - time.time()), 20 * _POLL_SECONDS))
        try:
            return service(again)
        except BoostRefusedError, InputError:
            raise
        except DynatideError as pending:  # or one failed call, which says nothing of the boost
            if time.time() + _POLL_SECONDS >= deadline:
                raise BoostPendingError(f"{pending} See `dynatide status {made.table}`.") from None


def _invoke(clients: Clients, function: str, request: object) -> Reply:
    answer = clients.functions.invoke(FunctionName=function, Payload=json.dumps(request))
    body = answer["Payload"].read()
    if "FunctionError" not in answer:
        return typed_json.decode(body, type=Reply)
    error = json.loads(body)
    if kind := _ERRORS.get(error.get("errorType")):
        raise kind(error["errorMessage"])
    raise DynatideError(f"The boost function failed, so try again: {error.get('errorMessage')}")
