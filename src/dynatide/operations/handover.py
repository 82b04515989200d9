"""The moment at which a table changes owner.

The controller leaves a table alone while AWS has a target on it that is not wholly suspended.
So all the slow work is done on suspended targets, and ownership moves in one short switch: a
call for each target, with the controller locked out, and undone if any of them fails.

DynamoDB takes minutes over some changes. No step waits for one: it raises `NotYetError`, and its
table is planned and tried again after the others have had their turn.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from dynatide.aws.autoscaling import SUSPENSIONS, Json, patiently
from dynatide.aws.clients import Clients
from dynatide.aws.dynamodb import describe
from dynatide.aws.errors import AWS_ERRORS, explain
from dynatide.aws.updates import Result
from dynatide.dynamodb.capacity import Capacity
from dynatide.dynamodb.changes import Outcome
from dynatide.dynamodb.tables import Key, Resource, Table
from dynatide.errors import DynatideError, InputError
from dynatide.operations.setups import Setup, Target
from dynatide.store.records import LEASE_SECONDS
from dynatide.store.state_table import Store

AT_ONCE = 8  # tables; DynamoDB and Application Auto Scaling throttle many more
RETRY_SECONDS = 5


class NotYetError(DynatideError):
    """DynamoDB is busy with the table. All that has been done so far stands."""


class RefusedError(DynatideError):
    """DynamoDB will not make the change, and has made no part of it."""


class Handover(NamedTuple):
    """What `adopt` or `release` is about to do for one table. With no steps, it is done."""

    table: Table
    setup: Setup
    live: list[Target]  # what AWS has now
    steps: list[str]
    warnings: list[str]
    capacities: Mapping[Key, Capacity] = {}  # the least that it is to be provisioned with


def existing_table(clients: Clients, name: str) -> Table:
    if "/" in name:  # DescribeTable would accept an ARN, under which nothing is stored
        raise InputError(f"{name} is an ARN or an index. Name the table alone.")
    if table := describe(clients, name):
        return table
    raise InputError(f"There is no table {name} in {clients.session.region_name}.")


def require_settled(resources: Iterable[Resource]) -> None:
    if any(resource.updating for resource in resources):
        raise NotYetError("It is still updating.")


def require_accepted(results: Iterable[Result], otherwise: str) -> None:
    failures = [(outcome, explain(error)) for outcome, error in results if error]
    for outcome, why in failures:
        if outcome not in (Outcome.BUSY, Outcome.CHANGED, Outcome.UNKNOWN):
            raise RefusedError(f"{otherwise} {why}")
    if failures:
        raise NotYetError(f"{otherwise} {failures[0][1]}")


def call(clients: Clients, operation: str, target: Target, **parameters: Any) -> None:
    def once() -> None:
        try:
            getattr(clients.scaling, operation)(**target.address | parameters)
        except clients.scaling.exceptions.ObjectNotFoundException:
            if not operation.startswith("deregister"):
                raise

    patiently(once)


def suspended(target: Target, table: Table) -> Json:
    """Registering pulls capacity inside the bounds, even when suspended, so they are widened."""
    units = next(r.capacity[target.side] for r in table.resources if r.key == target.key)
    low, high = target.bounds
    return {
        "MinCapacity": min(low, units),
        "MaxCapacity": max(high, units),
        "SuspendedState": dict.fromkeys(SUSPENSIONS, True),
    }


def as_saved(target: Target) -> Json:
    low, high = target.bounds
    flags = dict.fromkeys(SUSPENSIONS, False) | target.settings.get("SuspendedState", {})
    return {"MinCapacity": low, "MaxCapacity": high, "SuspendedState": flags}


def switch(clients: Clients, changes: Sequence[tuple[Target, Json, Json]]) -> None:
    """Each change is a target, the settings to give it, and those to go back to."""
    tried = []
    try:
        for target, settings, before in changes:
            tried.append((target, before))  # first, since a call that fails may have landed
            call(clients, "register_scalable_target", target, **settings)
    except Exception, KeyboardInterrupt:
        for target, before in tried:
            with suppress(*AWS_ERRORS):
                call(clients, "register_scalable_target", target, **before)
        raise


@contextmanager
def controller_locked_out(store: Store | None, name: str, then_for: float = 0) -> Iterator[None]:
    """Hold the table's lease, so that no run which saw it as Dynatide's sends an update later.

    `then_for` keeps out, for that many seconds more, a controller whose rules still manage it.
    """
    if store is None:
        yield
        return
    for _ in range(3 * LEASE_SECONDS):
        record, now = store.records([name])[name], time.time()
        until = now + LEASE_SECONDS + then_for
        if (record.lease_until <= now or _locks_out(record.lease_until)) and (
            held := store.save(
                name, record._replace(state=replace(record.state, ours=False), lease_until=until)
            )
        ):
            break
        time.sleep(1)
    else:
        raise DynatideError(f"The controller is holding on to {name}. Try again in a minute.")
    try:
        yield
    finally:
        if not then_for:
            with suppress(*AWS_ERRORS):  # it runs out by itself
                store.save(name, held._replace(lease_until=0.0))


def let_controller_in(store: Store, names: Sequence[str]) -> None:
    """Undo `controller_locked_out` with `then_for`."""
    for name, record in store.records(names).items():
        if _locks_out(record.lease_until):
            store.save(name, record._replace(lease_until=0.0))


def _locks_out(lease_until: float) -> bool:
    """The controller's own leases are never this long."""
    return lease_until > time.time() + 2 * LEASE_SECONDS


def in_words(key: Key, units: Capacity) -> str:
    return f"{key} to {units.read:,} read and {units.write:,} write units"


def summary(target: Target) -> str:
    low, high = target.bounds
    parts = [f"{low:,} to {high:,} units"]
    for policy in target.policies:
        aim = policy.get("TargetTrackingScalingPolicyConfiguration", {}).get("TargetValue")
        parts.append(f"tracking {str(aim).removesuffix('.0')}%")
    if count := len(target.actions):
        parts.append(f"{count} scheduled action{'s' * (count > 1)}")
    if any(target.settings.get("SuspendedState", {}).values()):
        parts.append("partly suspended" if target.active else "suspended")
    return f"{target} ({', '.join(parts)})"
