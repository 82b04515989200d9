"""DynamoDB's CloudWatch metrics, as per-second rates for each minute.

CloudWatch charges for each metric asked for, however many points come back.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError
lazy import numpy as np  # the watchdog uses this module, and has no numpy

from dynatide.aws.clients import Clients, chunks
from dynatide.aws.errors import AWS_ERRORS
from dynatide.dynamodb.capacity import DAY, HISTORY_MINUTES
from dynatide.dynamodb.metrics import (
    ACCOUNT_UTILIZATION,
    CONSUMED,
    PROVISIONED,
    Metric,
    Rates,
    source,
)
from dynatide.dynamodb.tables import Key
lazy from dynatide.dynamodb import history
lazy from dynatide.dynamodb.history import Floats, History

if TYPE_CHECKING:
    from mypy_boto3_cloudwatch import CloudWatchClient


NAMESPACE, HEARTBEAT, PAUSED = "Dynatide", "Heartbeat", "Paused"

_RETENTION = ((5, 63), (60, 455))  # CloudWatch keeps periods of so many minutes for so many days
MAX_QUERIES = 500  # in one GetMetricData call
_PAGE_POINTS = 100_800


def read_recent(
    clients: Clients, first_minutes: Mapping[Metric, int], end_minute: int
) -> tuple[dict[Metric, Rates], list[Exception]]:
    """Read each metric from its own first minute. One that was not read whole is left out."""
    rates: dict[Metric, Rates] = {}
    errors: list[Exception] = []
    # A call has one window for all its metrics, so those with a like start go together.
    for batch in chunks(sorted(first_minutes, key=first_minutes.__getitem__), MAX_QUERIES):
        try:
            read, error = _read(clients.recent_metrics, batch, first_minutes[batch[0]], end_minute)
        except AWS_ERRORS as failure:
            # The other batches would only add their own timeouts to the wait for a raise.
            return rates, [*errors, failure]
        for metric, points in read.items():
            first = first_minutes[metric]
            rates[metric] = {minute: rate for minute, rate in points.items() if minute >= first}
        errors += [error] if error else []
    return rates, errors


def read_whole(
    clients: Clients, metrics: Sequence[Metric], first_minute: int, end_minute: int
) -> dict[Metric, Rates]:
    """Up to 500 metrics over days, all or nothing: a partial history would mislead."""
    found, error = _read(clients.old_metrics, metrics, first_minute, end_minute)
    if error:
        raise error
    return found


def read_history(
    clients: Clients, key: Key, end_minute: int, minutes: int = HISTORY_MINUTES
) -> History:
    """The `minutes` before `end_minute`, all or nothing: a partial history would mislead."""

    def read(names: tuple[str, ...], first: int, end: int) -> dict[str, history.Series]:
        found = read_whole(clients, [(key, name) for name in names], first, end)
        return {
            name: history.Series(np.fromiter(rates, np.int64), np.fromiter(rates.values(), float))
            for (_, name), rates in found.items()
        }

    return history.read_history(read, end_minute, minutes)


def read_older_history(clients: Clients, key: Key, end_minute: int) -> History:
    """What came before `read_history`'s 14 days, with a day of overlap and no throttling.

    CloudWatch has it only in longer periods, and each is repeated to give a row a minute.
    """
    end, tiers = (end_minute - HISTORY_MINUTES + DAY) // 60 * 60, list[Any]()
    for minutes, days in _RETENTION:
        first = (end_minute - days * DAY) // 60 * 60 + 60
        found = read_periods(clients, [(key, name) for name in CONSUMED], first, end, minutes)
        served = np.full(((end - first) // minutes, 2), np.nan)
        for side, sums in enumerate(found.values()):
            served[(np.fromiter(sums, int) - first) // minutes, side] = list(sums.values())
        tiers.insert(0, served.repeat(minutes, axis=0) / (60 * minutes))
        end = first
        if np.isnan(tiers[0][: 7 * DAY]).all():  # the table is no older than this
            break
    served = np.vstack(tiers)
    return History(end, served, np.zeros_like(served))


def read_provisioned(clients: Clients, key: Key, first: int, end: int) -> Floats | None:
    """The capacity in each of these minutes, or None unless CloudWatch has a whole record."""
    levels = {"Period": 300, "Stat": "Average"}  # DynamoDB publishes it every five minutes
    queries = [_query("AWS/DynamoDB", name, _dimensions(key)) | levels for name in PROVISIONED]
    found, error = _ask(clients.old_metrics, queries, first, end)
    if error or not all(found.values()):
        return None
    columns = []
    for points in found.values():
        minutes, units = np.array(sorted(points.items())).T
        latest = np.searchsorted(minutes, np.arange(first, end), side="right") - 1
        columns.append(units[np.maximum(latest, 0)])
    return np.column_stack(columns)


def read_request_units(
    clients: Clients, key: Key, first: int, end: int, period_minutes: int = 5
) -> tuple[float, float]:
    """The mean size of a read and of a write, or 1 where there were none.

    Each period counts by its units, since the zeros that an idle table publishes lower `Average`.
    """
    queries = [
        _query("AWS/DynamoDB", name, _dimensions(key))
        | {"Period": 60 * period_minutes, "Stat": stat}
        for name in CONSUMED
        for stat in ("Sum", "Average")
    ]
    found, error = _ask(clients.old_metrics, queries, first, end)
    if error:
        raise error

    def size(sums: Rates, averages: Rates, smallest: float) -> float:
        if not (total := sum(sums.values())):
            return 1.0
        return max(smallest, sum(units * averages.get(at, 1) for at, units in sums.items()) / total)

    return size(found[0], found[1], 0.5), size(found[2], found[3], 1.0)


def read_periods(
    clients: Clients, metrics: Sequence[Metric], first: int, end: int, minutes: int
) -> dict[Metric, Rates]:
    """Sums over periods of so many minutes, and averages of provisioned capacity. All or none."""
    sums, levels = {"Period": 60 * minutes}, {"Period": 60 * max(5, minutes), "Stat": "Average"}
    points: list[Rates] = []
    # Each further page asks for all the call's metrics again, so every call fits in one.
    fitting = _PAGE_POINTS // ((end - first) // minutes + 1)
    for batch in chunks(metrics, max(1, min(MAX_QUERIES, fitting))):
        queries = [
            _query("AWS/DynamoDB", name, _dimensions(key))
            | (levels if name in PROVISIONED else sums)
            for key, name in batch
        ]
        found, error = _ask(clients.old_metrics, queries, first, end, as_rates=False)
        if error:
            raise error
        points += found.values()
    return dict(zip(metrics, points, strict=True))


def read_account_utilization(clients: Clients, first: int, end: int) -> list[float] | None:
    """The newest share of the account's quota that was provisioned, on each side."""
    lowest = {"Period": 300, "Stat": "Minimum"}
    queries = [_query("AWS/DynamoDB", name, {}) | lowest for name in ACCOUNT_UTILIZATION]
    found, error = _ask(clients.recent_metrics, queries, first, end)
    if error or not all(found.values()):
        return None
    return [points[max(points)] / 100 for points in found.values()]


def last_heard(
    clients: Clients, service: str, metrics: Sequence[str], first_minute: int, end_minute: int
) -> list[int]:
    """For each of Dynatide's own metrics, the last of these minutes that has it, or else 0."""
    queries = [_query(NAMESPACE, name, {"service": service}) for name in metrics]
    found, error = _ask(clients.recent_metrics, queries, first_minute, end_minute)
    if error:
        raise error
    return [max(minutes, default=0) for minutes in found.values()]


def _read(
    client: CloudWatchClient, metrics: Sequence[Metric], first_minute: int, end_minute: int
) -> tuple[dict[Metric, Rates], ClientError | None]:
    """The metrics that came back whole, and an error if any did not."""
    queries = [_query("AWS/DynamoDB", name, _dimensions(key)) for key, name in metrics]
    found, error = _ask(client, queries, first_minute, end_minute) if queries else ({}, None)
    return {metrics[n]: rates for n, rates in found.items()}, error


def _ask(
    client: CloudWatchClient,
    queries: list[dict[str, Any]],
    first_minute: int,
    end_minute: int,
    as_rates: bool = True,  # a period's sum is divided by its seconds
) -> tuple[dict[int, Rates], ClientError | None]:
    request: dict[str, Any] = {
        "MetricDataQueries": [{"Id": f"m{n}", "MetricStat": q} for n, q in enumerate(queries)],
        "StartTime": datetime.fromtimestamp(60 * first_minute, UTC),
        "EndTime": datetime.fromtimestamp(60 * end_minute, UTC),
        "ScanBy": "TimestampAscending",
    }
    rates: list[Rates] = [{} for _ in queries]
    divisors = [query["Period"] if as_rates and query["Stat"] == "Sum" else 1 for query in queries]
    statuses = ["Missing"] * len(queries)
    while True:
        page: Any = client.get_metric_data(**request)
        for result in page["MetricDataResults"]:
            n = int(result["Id"][1:])
            # PartialData means "see the next page"; any other trouble is for good.
            if statuses[n] in ("Missing", "PartialData", "Complete"):
                statuses[n] = result["StatusCode"]
            points = zip(
                _seconds(result.get("Timestamps", [])), result.get("Values", ()), strict=True
            )
            rates[n].update({int(second) // 60: value / divisors[n] for second, value in points})
        if not page.get("NextToken"):
            break
        request["NextToken"] = page["NextToken"]
    whole = {n: rates[n] for n, status in enumerate(statuses) if status == "Complete"}
    status = next((status for status in statuses if status != "Complete"), None)
    if status is None:
        return whole, None
    code = "AccessDenied" if status == "Forbidden" else status
    message = f"{len(queries) - len(whole)} of {len(queries)} metrics did not come back whole"
    return whole, ClientError({"Error": {"Code": code, "Message": message}}, "GetMetricData")


def _seconds(timestamps: list[Any]) -> list[float]:
    """Numbers from a JSON reply that skipped botocore's parser, and otherwise datetimes."""
    if timestamps and isinstance(timestamps[0], datetime):
        return [timestamp.timestamp() for timestamp in timestamps]
    return timestamps


def _dimensions(key: Key) -> dict[str, str]:
    index = {} if key.index is None else {"GlobalSecondaryIndexName": key.index}
    return {"TableName": key.table, **index}


def _query(namespace: str, name: str, dimensions: dict[str, str]) -> dict[str, Any]:
    metric, statistic, _ = source(name)
    pairs = [{"Name": name, "Value": value} for name, value in dimensions.items()]
    found = {"Namespace": namespace, "MetricName": metric, "Dimensions": pairs}
    return {"Metric": found, "Period": 60, "Stat": statistic}
