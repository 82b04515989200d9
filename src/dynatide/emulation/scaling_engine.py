"""Application Auto Scaling at work: bounds, scheduled actions and target tracking move capacity.

Its changes go through UpdateTable's rules, so they wait for a busy table and spend decreases.
"""

import re
import time
from collections import defaultdict
from math import inf
from typing import NamedTuple
from zoneinfo import ZoneInfoNotFoundError

from cronsim import CronSimError

from dynatide.aws.autoscaling import key_of, side_of
from dynatide.aws.schedules import parse_action
from dynatide.dynamodb.capacity import Capacity
from dynatide.dynamodb.tables import Key
from dynatide.emulation.calls import Json, Refusal
from dynatide.emulation.dynamodb import DynamoDB
from dynatide.emulation.updates import Update
from dynatide.sim.baselines.target_tracking import QUIET_MINUTES, Setting, tracked
from dynatide.sim.descriptions import date, throughput
from dynatide.sim.metrics import seen_by_alarms

Place = tuple[str, ...]  # the resource id, the dimension, and a policy's or an action's name

_RATE = re.compile(r"rate\((\d+) (minute|hour|day)s?\)")
_UNIT_SECONDS = {"minute": 60, "hour": 3600, "day": 86_400}


class Activity(NamedTuple):
    at: float
    key: Key
    capacity: Capacity


class ScalingEngine:
    def __init__(self, dynamodb: DynamoDB) -> None:
        self.dynamodb = dynamodb
        self.targets: dict[Place, Json] = {}
        self.policies: dict[Place, Json] = {}
        self.actions: dict[Place, Json] = {}
        self.activities: list[Activity] = []  # each change of capacity that it began
        self._due: dict[Place, float] = {}  # when each action next runs
        self._outside: dict[Place, None] = {}  # targets whose new bounds have yet to move capacity
        self._latest: dict[Key, Activity] = {}
        self._scaled_in: dict[Place, float] = {}

    def run_minute(self) -> None:
        now = time.time()
        for due, place in sorted((due, place) for place, due in self._due.items() if due <= now):
            if place in self.actions:
                self._act(place)
                self.plan(place, due)
            else:
                del self._due[place]
        wanted: dict[Key, dict[int, int]] = defaultdict(dict)
        for place, policy in self.policies.items():
            if place[:2] in self.targets and (units := self._track(place[:2], policy, now)):
                key, side = key_of(policy), side_of(policy)
                wanted[key][side] = max(units, wanted[key].get(side, 0))
        for key, sides in wanted.items():
            self._resize(key, sides)
        for place in list(self._outside):
            self.enforce_bounds(place)

    def plan(self, place: Place, after: float | None = None) -> None:
        """Work out when an action next runs. One that cannot be read never does."""
        action, after = self.actions[place], after or time.time()
        if rate := _RATE.fullmatch(action["Schedule"]):
            start = (action.get("StartTime") or action["CreationTime"]).timestamp()
            every = int(rate[1]) * _UNIT_SECONDS[rate[2]]
            due = start if after < start else after + every - (after - start) % every
        else:
            try:
                due = next(parse_action(action).firings(date(after))).timestamp()
            except StopIteration, ValueError, ZoneInfoNotFoundError, CronSimError:
                due = inf
        over = "EndTime" in action and due > action["EndTime"].timestamp()
        self._due[place] = inf if over else due

    def enforce_bounds(self, place: Place) -> None:
        """Bring capacity inside a target's bounds, now or as soon as DynamoDB allows."""
        self._outside.pop(place, None)
        target = self.targets.get(place)
        resource = target and self.dynamodb.resources.get(key_of(target))
        if not target or not resource or resource.on_demand or resource.switching:
            return
        held = (resource.pending or resource.capacity)[side_of(target)]
        units = _within(target, held)
        if units != held and not self._resize(key_of(target), {side_of(target): units}):
            self._outside[place] = None

    def _act(self, place: Place) -> None:
        target = self.targets.get(place[:2])
        if not target or target["SuspendedState"]["ScheduledScalingSuspended"]:
            return
        moved = target | self.actions[place]["ScalableTargetAction"]
        if moved["MinCapacity"] <= moved["MaxCapacity"]:  # otherwise the action fails
            target.update(moved)
            self._outside[place[:2]] = None

    def _track(self, place: Place, policy: Json, now: float) -> int | None:
        resource, side = self.dynamodb.resources.get(key_of(policy)), side_of(policy)
        if resource is None or resource.pending or resource.on_demand:
            return None
        seen = seen_by_alarms(resource, resource.minute) - resource.first_minute
        if seen < 2:
            return None
        target, tracking = self.targets[place], policy["TargetTrackingScalingPolicyConfiguration"]
        suspended, setting = target["SuspendedState"], Setting(tracking["TargetValue"] / 100)
        may_decrease = (
            seen >= QUIET_MINUTES
            and resource.may_decrease(now)
            and not (suspended["DynamicScalingInSuspended"] or tracking.get("DisableScaleIn"))
            and now >= self._scaled_in.get(place, -inf) + tracking.get("ScaleInCooldown", 0)
        )
        held, under = resource.capacity[side], setting.decrease_under if may_decrease else 0
        asked = tracked(resource.served[side], seen, held, setting.target, under)
        if asked > held and suspended["DynamicScalingOutSuspended"]:
            return None
        units = _within(target, asked)
        if (units - held) * (asked - held) <= 0:  # an alarm only ever moves capacity its own way
            return None
        if units < held:
            self._scaled_in[place] = now
        return units

    def _resize(self, key: Key, sides: dict[int, int]) -> bool:
        """False if DynamoDB refuses. Changes made in the same moment go out as one."""
        resource, now = self.dynamodb.resources[key], time.time()
        before = resource.pending, resource.decreases_today
        base = resource.pending or resource.capacity
        if self._latest.get(key) == (now, key, resource.pending):
            resource.decreases_today -= resource.is_decrease(base)
            resource.pending = None
        capacity = Capacity(*(sides.get(side, units) for side, units in enumerate(base)))
        change = throughput(capacity)
        if key.index:
            change = {
                "GlobalSecondaryIndexUpdates": [{"Update": {"IndexName": key.index} | change}]
            }
        try:
            Update(self.dynamodb, {"TableName": key.table} | change).apply()
        except Refusal:
            resource.pending, resource.decreases_today = before
            return False
        self._latest[key] = Activity(now, key, capacity)
        self.activities.append(self._latest[key])
        return True


def _within(target: Json, units: int) -> int:
    return int(min(max(units, target["MinCapacity"]), target["MaxCapacity"]))
