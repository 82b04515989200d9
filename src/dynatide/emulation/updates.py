"""UpdateTable, for capacity, billing mode, on-demand maximums and warm throughput.

A call is checked whole before any of it is applied, so it changes all that it names or nothing.
"""

import time
from typing import TYPE_CHECKING

from dynatide.dynamodb.billing import SWITCHES_A_DAY
from dynatide.dynamodb.capacity import DAY, Capacity
from dynatide.dynamodb.tables import Key
from dynatide.emulation.calls import Json, Refusal, invalid, limit_exceeded
from dynatide.sim.descriptions import MAXIMUM_UNITS, UNITS, WARM_UNITS, date, named, requested
from dynatide.sim.table import ON_DEMAND

if TYPE_CHECKING:
    from dynatide.emulation.dynamodb import DynamoDB

_SETTINGS = {"BillingMode", "ProvisionedThroughput", "OnDemandThroughput", "WarmThroughput"}
_NEUTRAL = {"TableName", "AttributeDefinitions", "GlobalSecondaryIndexUpdates"}
_REPLICATED_SWITCH_SECONDS = 218


def is_about_capacity(params: Json) -> bool:
    """Whether a call leaves the schema and all else that moto keeps as it is."""
    changes = params.get("GlobalSecondaryIndexUpdates", ())
    others = params.keys() - _SETTINGS - _NEUTRAL
    return not others and all("Update" in change for change in changes)


class Update:
    def __init__(self, service: DynamoDB, params: Json) -> None:
        self._service, self._now = service, time.time()
        self._replicated = bool(service.find(params).get("Replicas"))
        self._parts = service.parts_of(params["TableName"])
        self._table = self._parts[Key(params["TableName"])]
        self._mode = params.get("BillingMode")
        self._capacities = requested(params)
        self._maximums = named(params, "OnDemandThroughput")
        self._warm = named(params, "WarmThroughput")

    def apply(self) -> None:
        keys = [*self._capacities, *self._maximums, *self._warm]
        if not keys and not self._mode:
            raise invalid("At least one setting must be given")
        for key in keys:
            if key not in self._parts:
                raise Refusal("ResourceNotFoundException", f"Requested resource not found: {key}")
        if self._warm:
            self._prewarm()
            return
        self._check_maximums()
        if self._mode == "PAY_PER_REQUEST":
            self._to_on_demand()
        elif self._mode == "PROVISIONED" and ON_DEMAND in (
            self._table.capacity,
            self._table.pending,
        ):
            self._to_provisioned()
        elif self._capacities or not self._maximums:
            self._resize()
        for key, given in self._maximums.items():
            for side, name in enumerate(MAXIMUM_UNITS):
                if name in given:
                    self._parts[key].maximum[side] = None if given[name] == -1 else given[name]

    def _resize(self) -> None:
        if not self._capacities:
            raise invalid("ProvisionedThroughput must be specified when BillingMode is PROVISIONED")
        for key, capacity in self._capacities.items():
            resource = self._parts[key]
            if resource.switching or self._service.one_update_per_table:
                self._check_idle(*self._parts)
            if resource.on_demand:
                raise invalid(_NO_UNITS_ON_DEMAND)
            self._check_units(capacity)
            self._check_idle(key)
            if capacity == resource.capacity:
                subject = f"index {key.index}" if key.index else "table"
                message = f"The provisioned throughput for the {subject} will not change."
                raise Refusal("ValidationException", message)
            if not resource.accepts(capacity, self._now):
                raise limit_exceeded(
                    "Provisioned throughput decreases are limited within a given UTC day."
                )
        self._start(self._capacities)

    def _to_on_demand(self) -> None:
        if self._capacities:
            raise invalid(_NO_UNITS_ON_DEMAND)
        if self._table.on_demand:  # even half way through a switch to provisioned, which goes on
            return
        self._check_idle(*self._parts)
        if not self._table.may_switch_to_on_demand(self._now):
            allowed = date(self._table.switches[-SWITCHES_A_DAY] + 60 * DAY)
            raise limit_exceeded(
                f"Updates to PayPerRequest mode are limited to {SWITCHES_A_DAY} in 24 hours. "
                f"Next update can be made at {allowed:%c}"
            )
        self._start(dict.fromkeys(self._parts, ON_DEMAND))
        if self._replicated:
            for resource in self._parts.values():
                resource.ready_at = self._now + _REPLICATED_SWITCH_SECONDS

    def _to_provisioned(self) -> None:
        self._check_idle(*self._parts)
        for key in self._parts:
            if key not in self._capacities:
                subject = f"index {key.index}" if key.index else "the table"
                raise invalid(f"ProvisionedThroughput must be specified for {subject}")
            self._check_units(self._capacities[key])
        self._start(self._capacities)

    def _prewarm(self) -> None:
        if self._mode or self._capacities or self._maximums:
            raise invalid("WarmThroughput must be the only operation in the request")
        wanted = {}
        for key, given in self._warm.items():
            resource = self._parts[key]
            if resource.warming or resource.switching:
                raise _in_use("Warm throughput is being updated")
            wanted[key] = Capacity(*map(given.get, WARM_UNITS, resource.warm))
            if not given or any(map(int.__lt__, wanted[key], resource.warm)):
                raise invalid("Decreasing WarmThroughput is not supported")
            self._check_units(wanted[key])
        for key, warm in wanted.items():
            self._parts[key].start_warming(warm, self._now)

    def _check_maximums(self) -> None:
        on_demand = (self._table.pending or self._table.capacity) == ON_DEMAND
        for given in self._maximums.values():
            if not given:
                raise Refusal("InternalFailure", status=500)
            if self._mode == "PROVISIONED" or not (on_demand or self._mode):
                raise invalid("OnDemandThroughput needs the BillingMode PAY_PER_REQUEST")
            self._check_units(Capacity(*(_as_limit(given.get(name, -1)) for name in MAXIMUM_UNITS)))

    def _check_units(self, units: Capacity) -> None:
        if min(units) < 1:
            raise invalid("Units must be at least 1")
        if max(units) > (quota := self._service.table_quota):
            raise limit_exceeded(f"The requested units are above the per table maximum: {quota}")

    def _check_idle(self, *keys: Key) -> None:
        for key in keys:
            if self._parts[key].pending:
                raise _in_use(
                    "Index is being updated"
                    if key.index
                    else "Table IOPS are currently being updated"
                )

    def _start(self, asked: dict[Key, Capacity]) -> None:
        self._check_account(asked)
        for key, capacity in asked.items():
            self._parts[key].start_update(capacity, self._now)

    def _check_account(self, asked: dict[Key, Capacity]) -> None:
        resources, most = self._service.resources, self._service.concurrent_updates
        busy = {key.table for key, resource in resources.items() if resource.pending}
        if len(busy | {key.table for key in asked}) > most:
            raise limit_exceeded(
                f"Only {most} tables can be created, updated, or deleted simultaneously"
            )
        for side, name in enumerate(UNITS):
            more = sum(new[side] - resources[key].capacity[side] for key, new in asked.items())
            held = ((r.pending or r.capacity)[side] for r in resources.values())
            if more > 0 and more + sum(held) > self._service.account_quota:
                raise limit_exceeded(f"The {name} limit would be exceeded for the account.")


_NO_UNITS_ON_DEMAND = (
    "Neither ReadCapacityUnits nor WriteCapacityUnits can be specified when BillingMode is "
    "PAY_PER_REQUEST"
)


def _as_limit(units: int) -> int:
    return 1 if units == -1 else units  # -1 removes a maximum, and is always allowed


def _in_use(why: str) -> Refusal:
    message = f"Attempt to change a resource which is still in use: {why}"
    return Refusal("ResourceInUseException", message)
