"""Which tables and GSIs belong to AWS Application Auto Scaling. DescribeTable does not say."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from dynatide.aws.clients import Clients, chunks
from dynatide.aws.errors import AWS_ERRORS, code
from dynatide.dynamodb.capacity import READ, SIDES, WRITE
from dynatide.dynamodb.tables import Key

Json = dict[str, Any]

SUSPENSIONS = (
    "DynamicScalingInSuspended",
    "DynamicScalingOutSuspended",
    "ScheduledScalingSuspended",
)
_FIELDS = {
    "describe_scalable_targets": "ScalableTargets",
    "describe_scaling_policies": "ScalingPolicies",
    "describe_scheduled_actions": "ScheduledActions",
}
# The service is eventually consistent, so a target that was just registered may not be found yet.
_PASSING = {"ConcurrentUpdateException", "ObjectNotFoundException", "ThrottlingException"}
_PAUSES = (1, 2, 4, 8)


def patiently[T](call: Callable[[], T]) -> T:
    """For a handover, whose tables together can call faster than the service allows."""
    for pause in _PAUSES:
        try:
            return call()
        except AWS_ERRORS as error:
            if code(error) not in _PASSING:
                raise
            time.sleep(pause)
    return call()


def resource_id(key: Key) -> str:
    return f"table/{key.table}" + ("" if key.index is None else f"/index/{key.index}")


def address(key: Key, side: int) -> Json:
    """The parameters that name one side's target."""
    kind = "table" if key.index is None else "index"
    return {
        "ServiceNamespace": "dynamodb",
        "ResourceId": resource_id(key),
        "ScalableDimension": f"dynamodb:{kind}:{SIDES[side].title()}CapacityUnits",
    }


def key_of(record: Mapping[str, Any]) -> Key:
    """What a target, a policy or a scheduled action is for."""
    table, _, index = record["ResourceId"].removeprefix("table/").partition("/index/")
    return Key(table, index or None)


def side_of(record: Mapping[str, Any]) -> int:
    return WRITE if record["ScalableDimension"].endswith(":WriteCapacityUnits") else READ


def is_active(target: Mapping[str, Any]) -> bool:
    return not all(target.get("SuspendedState", {}).get(flag) for flag in SUSPENSIONS)


def records(clients: Clients, operation: str, **filters: Any) -> Iterator[Json]:
    """Every page of one of the three `describe_` calls."""
    request = {"ServiceNamespace": "dynamodb", **filters}
    while True:
        page = getattr(clients.scaling, operation)(**request)
        yield from page.get(_FIELDS[operation], ())
        if not page.get("NextToken"):
            return
        request["NextToken"] = page["NextToken"]


def scalable_targets(clients: Clients, keys: Sequence[Key] | None = None) -> dict[Key, list[Json]]:
    """AWS's own records of the targets, one for each scaled side, for the keys that have any.

    Without `keys` it is the whole Region's, with those that deleted tables left behind.
    """
    filters: list[Json] = [{}]
    if keys is not None:
        filters = [{"ResourceIds": [*map(resource_id, batch)]} for batch in chunks(keys, 50)]
    found: dict[Key, list[Json]] = {}
    for some in filters:
        for target in records(clients, "describe_scalable_targets", **some):
            found.setdefault(key_of(target), []).append(target)
    return found


def scaled_by_aws(clients: Clients, keys: Iterable[Key]) -> set[Key]:
    """The keys that AWS may resize: those with a target that is not wholly suspended."""
    found = scalable_targets(clients, list(keys))
    return {key for key, targets in found.items() if any(map(is_active, targets))}
