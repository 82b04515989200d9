"""Fold a run of like updates to one key into a single update with the same effect.

Once a key has a buffered write, its updates all join the queue. Applied singly, those of a busy
counter would arrive faster than they drain, and the key would never leave the buffer.
"""

import re
from collections.abc import Sequence
from decimal import Context, Decimal, DecimalException, Inexact
from functools import reduce
from typing import Any

from dynatide.buffer.expressions import clauses

_EXACT = Context(prec=38, traps=[Inexact])
_PATH = r"(?P<path>#?\w+(?:\.#?\w+)*)"  # no list index: assigning past the end appends
_DEFAULTED = r"if_not_exists\(\s*(?P=path)\s*,\s*(?P<first>:\w+)\s*\)"
_ACTIONS = {
    "ADD": re.compile(rf"\s*{_PATH}\s+(?P<sum>:\w+)\s*(?:,|$)"),
    "SET": re.compile(
        rf"\s*{_PATH}\s*=\s*(?:(?P<last>:\w+)|(?:(?P=path)|{_DEFAULTED})\s*[+-]\s*(?P<sum>:\w+))"
        r"\s*(?:,|$)"
    ),
}


def merged(updates: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """None unless they differ only in their values, and only assign values and add numbers."""
    if len(updates) < 2:
        return None
    first = updates[0]
    shapes = {(u.get("UpdateExpression"), str(u.get("ExpressionAttributeNames"))) for u in updates}
    roles = _roles(first.get("UpdateExpression", ""))
    if len(shapes) > 1 or not roles:
        return None
    values = {}
    for placeholder, role in roles.items():
        given = [update["ExpressionAttributeValues"][placeholder] for update in updates]
        if role != "sum":
            values[placeholder] = given[0 if role == "first" else -1]
            continue
        try:
            values[placeholder] = {"N": str(reduce(_EXACT.add, (Decimal(v["N"]) for v in given)))}
        except KeyError, DecimalException:  # a set, or a total that has too many digits
            return None
    return first | {"ExpressionAttributeValues": values}


def _roles(expression: str) -> dict[str, str] | None:
    """For each placeholder, whether the merged update takes the first, the last or the sum."""
    roles: dict[str, str] = {}
    for keyword, actions in clauses(expression):
        position = 0
        while position < len(actions):
            found = _ACTIONS[keyword].match(actions, position) if keyword in _ACTIONS else None
            if not found:
                return None
            for role, name in found.groupdict().items():
                if name and role != "path" and roles.setdefault(name, role) != role:
                    return None
            position = found.end()
    return roles
