"""AWS's prices, from prices.toml, AWS's Price List and the user's overrides."""

import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dynatide.dynamodb.capacity import SIDES
from dynatide.dynamodb.history import Floats
from dynatide.errors import InputError

MONTH_HOURS = 730
MONTH_MINUTES = 60 * MONTH_HOURS
TABLE_CLASSES = ("standard", "standard_infrequent_access")
RESERVED_BLOCK = 100


@dataclass(frozen=True)
class Prices:
    region: str
    date: str
    sections: Mapping[str, Mapping[str, float]]
    source: str = "the built-in list"

    def provisioned(self, table_class: str = "standard") -> Floats:
        """Dollars a month for one read unit, and for one write unit."""
        hourly = [self.sections[table_class][f"{side}_unit_hour"] for side in SIDES]
        return np.array([MONTH_HOURS * price for price in hourly])

    def on_demand(self, table_class: str = "standard") -> Floats:
        """Dollars a month for a steady read unit a second, and for a write unit."""
        per_million = [self.sections[table_class][f"million_{side}s"] for side in SIDES]
        return np.array([MONTH_HOURS * 3600 / 1e6 * price for price in per_million])

    def reserved(self) -> Floats:
        """As `provisioned`, with the upfront payment spread over its year."""
        block = self.sections["reserved"]
        monthly = [
            block[f"{side}_block_upfront"] / 12 + MONTH_HOURS * block[f"{side}_block_hour"]
            for side in SIDES
        ]
        return np.array([price / RESERVED_BLOCK for price in monthly])

    def listed(self, region: str, date: str, listed: Mapping[str, Mapping[str, float]]) -> Prices:
        """With a Region's own prices for capacity and requests, by table class.

        Reservations, and a class that is not listed, keep their ratio to the Standard class.
        Other services keep their prices.
        """
        sections = dict(self.sections)
        ratios = {
            side: listed["standard"][f"{side}_unit_hour"]
            / sections["standard"][f"{side}_unit_hour"]
            for side in SIDES
        }
        for name in (*TABLE_CLASSES, "reserved"):
            sections[name] = {
                key: price * ratios["read" if "read" in key else "write"]
                for key, price in sections[name].items()
            } | dict(listed.get(name, {}))
        return Prices(region, date, sections, "AWS's Price List")

    def changed(self, override: Path | None) -> Prices:
        if not override:
            return self
        # Whatever the file leaves out, the result is no longer the list price that it names.
        source = f"{self.source}, with changes from {override.name}"
        values = {"region": self.region, "date": self.date, **deepcopy(dict(self.sections))}
        _override(values, read_changes(override), f"{override}: ")
        return _prices(values, source)

    def as_json(self) -> dict[str, str]:
        return {"region": self.region, "date": self.date, "source": self.source}

    def __str__(self) -> str:
        return f"US dollars for {self.region}, as of {self.date}, from {self.source}"


def load_prices(override: Path | None = None) -> Prices:
    values = tomllib.loads(Path(__file__).with_name("prices.toml").read_text(encoding="utf-8"))
    return _prices(values, Prices.source).changed(override)


def read_changes(override: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(override.read_text(encoding="utf-8-sig"))
    except ValueError as problem:
        raise InputError(f"{override} is not TOML in UTF-8: {problem}.") from None


def _prices(values: dict[str, Any], source: str) -> Prices:
    return Prices(str(values.pop("region")), str(values.pop("date")), values, source)


def _override(values: dict[str, Any], changes: dict[str, Any], place: str) -> None:
    for key, value in changes.items():
        if key not in values:
            raise InputError(f"{place}{key} is not a known key. Use one of: {', '.join(values)}.")
        if isinstance(values[key], dict):
            if not isinstance(value, dict):
                raise InputError(f"{place}{key} is a section. Write [{key}] above its prices.")
            _override(values[key], value, f"{place}{key}.")
        elif isinstance(values[key], str) or (type(value) in (int, float) and 0 <= value < 1e9):
            values[key] = value
        else:
            raise InputError(f"{place}{key} must be a number of dollars, such as {values[key]:f}.")
