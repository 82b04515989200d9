"""First-match rules, restated in IAM's terms so that they allow exactly the managed tables.

IAM has `*` and `?` but no character classes, its denials ignore order, and a role holds only so
much text. So classes are spelt out, an earlier "observe" rule becomes a denial, and whatever
cannot share a role, for its size or for a denial that would hit it, goes to a further role.
A rule's tags become a condition on its allowance or its denial.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, product
from math import prod
from typing import NamedTuple

from dynatide.config import globs
from dynatide.config.settings import Rule
from dynatide.config.tags import Tag
from dynatide.errors import InputError

# IAM allows 6,144 characters in a managed policy, and by default 10 of them on a role.
_POLICY_ROOM = 6144 - 100  # less the document around the statements
_STATEMENT_ROOM = 170
_POLICIES = 9  # one is left for whatever the account attaches to every role
_ARN_ROOM = len('"arn:aws-us-gov:dynamodb:ap-southeast-10:123456789012:table/",')

THROUGH_SCALING = {"aws:CalledViaLast": "application-autoscaling.amazonaws.com"}

_GENERATED_NAME = 100  # characters, generously
_MOST_SPELLINGS = 5000
_MOST_CHARACTERS = 600_000  # of ARNs, which keeps the template under CloudFormation's 1 MB
_MOST_ROLES = 40


class Selector(NamedTuple):
    """The tables that have such a name and all these tags."""

    pattern: str
    tags: tuple[Tag, ...] = ()
    token: str = ""  # a name that CloudFormation fills in; `pattern` is then a variable, as ${Name}

    def overlaps(self, other: Selector) -> bool:
        values = {key.lower(): value for key, value in self.tags}
        agree = all(values.get(key.lower(), value) == value for key, value in other.tags)
        return agree and globs.overlap(self.pattern, other.pattern)


@dataclass
class Scope:
    """What one role may update: the tables that match `allow` and do not match `deny`."""

    allow: list[Selector] = field(default_factory=list)
    deny: list[Selector] = field(default_factory=list)
    full: bool = False
    policies: int = _POLICIES

    def take(self, patterns: Sequence[Selector], denials: Iterable[Selector]) -> Sequence[Selector]:
        """Adds as many patterns as fit, and returns the rest."""
        known = set(self.deny)
        new = [denial for denial in denials if denial not in known]
        if self.full or any(d.overlaps(allowed) for d in new for allowed in self.allow):
            return patterns
        room = self.policies - len(policy_sized(self.deny + new))
        fitting = sum(map(len, policy_sized([*self.allow, *patterns])[: max(room, 0)]))
        taken = max(0, fitting - len(self.allow))
        if taken:
            self.allow += patterns[:taken]
            self.deny += new
        self.full = taken < len(patterns) and not new
        return patterns[taken:]


def update_scopes(rules: Sequence[Rule]) -> list[Scope]:
    """One for most configurations, and none if nothing is managed."""
    scopes: list[Scope] = []
    assists = any(rule.policy.mode == "assist" for rule in rules)  # which takes a policy
    observed: list[Selector] = []  # or assisted
    for rule in rules:
        selector = Selector(rule.match, rule.tags)
        if rule.policy.mode != "manage":
            observed.append(selector)
            continue
        hiding = [earlier for earlier in observed if earlier.overlaps(selector)]
        denials = list(dict.fromkeys(denial for earlier in hiding for denial in spelt_out(earlier)))
        left: Sequence[Selector] = spelt_out(selector)
        for scope in scopes:
            left = left and scope.take(left, denials)
        while left:
            scopes.append(Scope(policies=_POLICIES - assists))
            left = scopes[-1].take(left, denials)
            if not scopes[-1].allow:
                raise InputError(
                    f'tables["{rule.label}"].match: IAM cannot hold the {len(denials)} exceptions '
                    'that earlier "observe" rules make to it; cover those with a few globs, or '
                    "name the managed tables instead"
                )
            _check_size(scopes, rule)
    return scopes


def describe_patterns(rules: Sequence[Rule], more: Sequence[Selector], room: int) -> list[str]:
    """Where a table's description may be read. It holds no items, so this may be generous."""
    patterns = sorted({"".join(_widened(rule.match)) for rule in rules})
    patterns += [selector.pattern for selector in more]
    room -= _GENERATED_NAME * len(variables(more))
    return patterns if _size(patterns) <= room else ["*"]


def policy_sized(selectors: Iterable[Selector]) -> list[list[Selector]]:
    """Split into policies, in each of which neighbours with the same tags share a statement."""
    policies: list[list[Selector]] = []
    room = 0
    for tags, neighbours in groupby(selectors, lambda selector: selector.tags):
        statement = _STATEMENT_ROOM + len(json.dumps(condition(tags)))
        room -= statement
        for selector in neighbours:
            if _ARN_ROOM + len(selector.pattern) > room:
                policies.append([])
                room = _POLICY_ROOM - statement
            policies[-1].append(selector)
            if (room := room - _ARN_ROOM - len(selector.pattern)) < 0:
                raise InputError(
                    f'tables["{selector.pattern}"].tags: too long for an IAM policy; use fewer tags'
                )
    return policies


def condition(tags: Iterable[Tag]) -> dict[str, dict[str, dict[str, str]]]:
    """What limits a statement to the tables that have these tags."""
    equal = {f"aws:ResourceTag/{key}": value for key, value in tags}
    return {"Condition": {"StringEquals": equal}} if equal else {}


def variables(selectors: Iterable[Selector]) -> dict[str, str]:
    """What Fn::Sub needs beside their patterns."""
    return {selector.pattern[2:-1]: selector.token for selector in selectors if selector.token}


def _size(patterns: Iterable[str]) -> int:
    return sum(_ARN_ROOM + len(pattern) for pattern in patterns)


def _check_size(scopes: Sequence[Scope], rule: Rule) -> None:
    size = sum(_size(s.pattern for s in scope.allow + scope.deny) for scope in scopes)
    if len(scopes) > _MOST_ROLES or size > _MOST_CHARACTERS:
        raise InputError(
            f'tables["{rule.label}"].match: the rules up to here need more IAM than one stack '
            'holds; use * and ? in place of [...], and put "manage" rules before "observe" rules'
        )


def _choices(glob: str) -> list[Sequence[str]]:
    return [
        "*" if token is None else "?" if token == globs.ALPHABET else sorted(token)
        for token in globs.tokens(glob)
    ]


def _widened(glob: str) -> Iterator[str]:
    return (choices[0] if len(choices) == 1 else "?" for choices in _choices(glob))


def spelt_out(selector: Selector) -> list[Selector]:
    glob, tags = selector.pattern, selector.tags
    choices = _choices(glob)
    if (count := prod(map(len, choices))) > _MOST_SPELLINGS:
        raise InputError(
            f'tables["{glob}"].match: IAM has no [...], and spelling this out takes {count:,} '
            f"patterns, over the limit of {_MOST_SPELLINGS:,}; use ? or * in place of a class"
        )
    return [Selector("".join(letters), tags) for letters in product(*choices)]
