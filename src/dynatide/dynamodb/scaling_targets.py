"""AWS auto scaling's target for one side of a table or GSI, and Dynatide's lift of its minimum.

All that is known of a lift is kept at AWS, in the scheduled action that ends it. So neither a
crash nor a lost state table can make a lifted minimum pass for the owner's.

AWS may copy a minimum to a global table's other Regions, after a delay, and does not say whether it
does. So there a minimum that another Region's restore names is never taken for the owner's, and a
restore is kept for as long as another Region still shows its lift.
"""

from typing import NamedTuple

_OVER_SECONDS = 600  # after its time, by when a restore has run and reached every Region


class Move(NamedTuple):
    """One run of one of the owner's scheduled actions."""

    at: float
    minimum: int | None
    maximum: int | None


class Restore(NamedTuple):
    """Dynatide's scheduled action, which puts the minimum back."""

    base: int  # the owner's minimum at `since`
    lifted: int
    since: int
    at: int
    minimum: int  # what it sets: the owner's minimum at `at`
    region: str = ""  # where it is, if that is another Region

    def is_over(self, now: float) -> bool:
        return now > self.at + _OVER_SECONDS


class Target(NamedTuple):
    minimum: int
    maximum: int
    restores: tuple[Restore, ...] = ()  # oldest first; more than one only after a crash
    moves: tuple[Move, ...] = ()  # in order, from the oldest restore's `since`
    obstacle: str = ""  # why its minimum must not be lifted
    replicas: tuple[Target, ...] = ()  # the same target in a global table's other Regions
    replicas_unread: bool = False  # some could not be read

    @property
    def lift(self) -> Restore | None:
        """The one in force. Any other minimum is the owner's, be it set before or since."""
        return next((r for r in reversed(self.restores) if r.lifted == self.minimum), None)

    @property
    def other_restores(self) -> list[Restore]:
        return [restore for replica in self.replicas for restore in replica.restores]

    @property
    def lifted_elsewhere(self) -> bool:
        """Whether its minimum may be the copy of another Region's lift."""
        return not self.lift and self.with_copied_lift().lift is not None

    def with_copied_lift(self) -> Target:
        """For reporting: another Region's lift of this minimum counts as its own."""
        return self if self.lift else self._replace(restores=tuple(self.other_restores))

    def must_keep(self, restore: Restore, now: float) -> bool:
        """Whether another Region needs it to recognise a lift, and it would undo no edit."""
        shown = any(r.minimum == restore.lifted and not r.lift for r in self.replicas)
        harmless = self.lifted_elsewhere or restore.minimum == self.own_minimum(now, restore.at)
        return (shown or self.replicas_unread) and harmless and not restore.is_over(now)

    def own_minimum(self, now: float, at: float | None = None) -> int:
        """The minimum as it would be without Dynatide, now or at a later time."""
        units, since = (lift.base, lift.since) if (lift := self.lift) else (self.minimum, now)
        for move in self.moves:
            if since < move.at <= (at or now) and move.minimum is not None:
                units = move.minimum
        return units

    def lowest_maximum(self, now: float, start: float, end: float) -> int:
        """Between two times that are still to come."""
        caps = [(m.at, m.maximum) for m in self.moves if m.maximum is not None and m.at > now]
        opening = [self.maximum, *(units for at, units in caps if at <= start)][-1]
        return min([opening, *(units for at, units in caps if start < at < end)])


Targets = tuple[Target | None, Target | None]  # by side; None where AWS does not scale it
NO_TARGETS: Targets = (None, None)
