"""Globs over the names of tables and indexes: what one means, and how two relate."""

import re
import string
from fnmatch import fnmatchcase
from functools import cache, lru_cache

ALPHABET = frozenset(string.ascii_letters + string.digits + "_.-")

# A glob is a row of these: the characters that one position admits, or None for a star.
type Token = frozenset[str] | None

_TOKEN = re.compile(r"\*+|\?|\[!?[\w.-]+\]|[\w.-]", re.ASCII)
_WILDCARD = re.compile(r"[*?]|\[[^\]]*\]?")


def stray(glob: str) -> str:
    """The characters that are neither part of a name nor of a well-formed wildcard."""
    return _TOKEN.sub("", glob)


@lru_cache(maxsize=16_384)
def prefix(glob: str) -> str:
    """What every match starts with."""
    return _WILDCARD.split(glob, maxsplit=1)[0]


@lru_cache(maxsize=16_384)
def literal(glob: str) -> str:
    """The longest text that every match contains: a quick way to rule most names out."""
    return max(_WILDCARD.split(glob), key=len)


def is_name(glob: str) -> bool:
    return not _WILDCARD.search(glob)


@lru_cache(maxsize=16_384)
def tokens(glob: str) -> tuple[Token, ...]:
    return tuple(map(_token, _TOKEN.findall(glob)))


@cache
def _token(text: str) -> Token:
    if text[0] == "*":
        return None
    return frozenset(letter for letter in ALPHABET if fnmatchcase(letter, text))


def covers(wide: str, narrow: str) -> bool:
    """True only if `wide` matches every name that `narrow` does."""
    theirs = tokens(narrow)
    reached = {0}  # how much of `narrow` the tokens so far can account for
    for token in tokens(wide):
        if token is None:
            reached = set(range(min(reached), len(theirs) + 1))
        else:
            reached = {
                at + 1
                for at in reached
                if at < len(theirs) and (other := theirs[at]) is not None and other <= token
            }
        if not reached:
            return False
    return len(theirs) in reached


def overlap(one: str, other: str) -> bool:
    """Whether some name matches both."""
    if not (one.startswith(prefix(other)) or other.startswith(prefix(one))):
        return False
    left, right = tokens(one), tokens(other)
    seen, waiting = set(), [(0, 0)]
    while waiting:
        i, j = place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        a = left[i] if i < len(left) else frozenset()
        b = right[j] if j < len(right) else frozenset()
        if a is None or b is None:  # a star ends, or swallows the other side's next token
            waiting += [(min(i + 1, len(left)), j), (i, min(j + 1, len(right)))]
        elif a & b:
            waiting.append((i + 1, j + 1))
    return (len(left), len(right)) in seen
