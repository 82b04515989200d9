"""Tags as rules compare them: as in IAM's conditions, case matters in a value and not in a key."""

import re
from collections.abc import Iterable

from dynatide.config.section import Section, shown

type Tag = tuple[str, str]  # a key and its value
type Tags = frozenset[Tag]  # with keys in lower case

# DynamoDB's own limits on a table's tags.
_MOST_TAGS, _LONGEST_KEY, _LONGEST_VALUE = 50, 128, 256
_STRAY = re.compile(r"[^\w .:/=+@-]")


def comparable(tags: Iterable[Tag]) -> Tags:
    return frozenset((key.lower(), value) for key, value in tags)


def parse_tags(rule: Section) -> tuple[Tag, ...]:
    given = rule.values.get("tags")
    if given is None:
        return ()
    if not isinstance(given, dict) or not 1 <= len(given) <= _MOST_TAGS:
        rule.refuse("tags", f'from 1 to {_MOST_TAGS} tags, such as tags = {{ env = "prod" }}')
    tags: dict[str, Tag] = {}
    for key, value in given.items():
        where = f"tags.{shown(key)[1:-1]}"
        if isinstance(value, dict):
            rule.fail(where, 'put a key that has a dot in quotes, such as "app.tier" = "web"')
        if not isinstance(value, str):
            fix = "a rule for each value" if isinstance(value, list) else "its value in quotes"
            rule.fail(where, f"found {shown(value)}; write {fix}")
        if stray := _STRAY.search(key + value):
            rule.fail(
                where,
                f"no tag can hold {shown(stray[0])}; write the exact key and value, not a glob",
            )
        if not 1 <= len(key) <= _LONGEST_KEY or len(value) > _LONGEST_VALUE:
            rule.fail(
                where, f"a key has 1 to {_LONGEST_KEY} characters, and a value {_LONGEST_VALUE}"
            )
        if key.lower() in tags:
            rule.fail(where, "the case of a key is ignored, so this is given twice; remove one")
        tags[key.lower()] = key, value
    return tuple(tags.values())
