"""The advice for one or more accounts and Regions, totalled."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from dynatide.advisor.advice import Advice, Choice, Fleet, Reservation
from dynatide.advisor.names import mid_sentence
from dynatide.advisor.wording import dollars
from dynatide.dynamodb.prices import RESERVED_BLOCK


class Place(NamedTuple):
    """Where one stack would go."""

    account: str | None  # None if AWS would not say
    region: str

    def __str__(self) -> str:
        return f"{self.region} (account {self.account})" if self.account else self.region

    def label(self, name: str, among: Collection[Place]) -> str:
        """A table's name, with as much of its place as tells it apart."""
        parts = [self.account or "?"] if len({place.account for place in among}) > 1 else []
        if len({place.region for place in among}) > 1:
            parts.append(self.region)
        return ":".join([*parts, name])


class Row(NamedTuple):
    label: str
    place: Place
    advice: Advice


@dataclass(frozen=True)
class Survey:
    fleets: Mapping[Place, Fleet]
    failures: Mapping[str, str]  # a sentence for each table or place that was left out
    conditions: str
    end_minute: int

    @cached_property
    def rows(self) -> list[Row]:
        """The greatest saving first."""
        rows = (
            Row(place.label(advice.about.name, self.fleets), place, advice)
            for place, fleet in self.fleets.items()
            for advice in fleet.advice
        )
        return sorted(rows, key=lambda row: (-row.advice.saving, -row.advice.about.today.dollars))

    @property
    def today(self) -> float:
        return sum(fleet.today for fleet in self.fleets.values())

    @property
    def saving(self) -> float:
        return sum(fleet.saving for fleet in self.fleets.values())

    @property
    def stack_dollars(self) -> float:
        return sum(fleet.stack_dollars for fleet in self.fleets.values())

    @property
    def all_on_demand(self) -> float:
        return sum(fleet.all_on_demand for fleet in self.fleets.values())

    @property
    def reservation(self) -> Reservation:
        each = [fleet.reservation for fleet in self.fleets.values()]
        return Reservation(*map(sum, zip(*each, strict=True)))

    @property
    def where(self) -> str:
        regions = list(dict.fromkeys(place.region for place in self.fleets))
        return " and ".join(regions) if len(regions) < 3 else f"{len(regions)} Regions"

    @property
    def accounts(self) -> str:
        accounts = list(dict.fromkeys(place.account or "unknown" for place in self.fleets))
        return f"Account{'s' if accounts[1:] else ''} {', '.join(accounts)}"

    def tally(self) -> str:
        counts = Counter(row.advice.choice for row in self.rows)
        return ", ".join(
            f"{counts[choice]:,} "
            + ("unchanged" if choice is Choice.NO_CHANGE else f"to {mid_sentence(choice.label)}")
            for choice in Choice
            if counts[choice]
        )

    def verdict(self) -> str:
        if not (
            managed := {(r.place, r.advice.about.table) for r in self.rows if r.advice.managed}
        ):
            return self._about_changes()
        return (
            f"Dynatide already manages {len(managed):,} of these tables, so today's cost includes"
            " what it saves: `dynatide savings` shows how much that is. "
        ) + self._about_changes().replace("No change", "No further change")

    def _about_changes(self) -> str:
        if all(row.advice.choice is Choice.NO_CHANGE for row in self.rows):
            return f"No change is worthwhile. Capacity costs {dollars(self.today)} a month today."
        text = (
            f"This advice would save {dollars(self.saving)} of today's {dollars(self.today)} a "
            f"month ({self.saving / self.today:.0%})"
            + (", net of Dynatide's own bill." if self.stack_dollars else ".")
            + f" With every table on-demand the cost would be {dollars(self.all_on_demand)}."
        )
        if fragile := [row.advice for row in self.rows if row.advice.if_slower]:
            text += (
                f" For {len(fragile):,} of {len(self.rows):,} tables and GSIs, with "
                f"{dollars(sum(advice.saving for advice in fragile))} of that saving, the advice "
                "would change under slower conditions."
            )
        return text

    def remarks(self) -> list[str]:
        found = [
            *self._about_reserving(),
            f"Figures are for a month, in {self.conditions} conditions. They cover capacity and "
            "requests, and not storage. AWS auto scaling is modelled at its default target of 70%.",
            "They are scaled from each table's last week, or from more days if that week was "
            "unlike the one before.",
        ]
        if self.stack_dollars:
            stacks = sum(bool(fleet.stack_dollars) for fleet in self.fleets.values())
            which = "stack" if stacks == 1 else f"{stacks} stacks, one for each account and Region"
            found.append(
                f"The total is net of {dollars(self.stack_dollars)} a month for Dynatide's "
                f"{which}. Each row includes Dynatide's bill for that table."
            )
        for place, fleet in self.fleets.items():
            used = "" if fleet.prices.region == place.region else f" used in {place.region}"
            found.append(f"Prices{used} are {fleet.prices}.")
        return list(dict.fromkeys(found))

    def _about_reserving(self) -> list[str]:
        found = []
        for place, fleet in self.fleets.items():
            read, write, saving = fleet.reservation
            if saving > 0:
                which = f"the capacity in {place}" if len(self.fleets) > 1 else "this capacity"
                found.append(
                    f"The floor under {which} would justify reserving {read:,} read and {write:,} "
                    f"write units for a year, which saves a further {dollars(saving)} a month if "
                    "traffic holds. Subtract what you have already reserved."
                )
        too_low = f"The floor under this capacity is too low to reserve {RESERVED_BLOCK} units."
        return found or [too_low]
