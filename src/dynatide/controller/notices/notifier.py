"""Send each incident once, whichever shard, function or container sees it.

A message is stored before it is published and removed afterwards. So of two runs that overlap only
one sends it, and one that could not be published is sent by a later run.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import deepcopy

from dynatide.aws.clients import Clients
from dynatide.aws.errors import AWS_ERRORS
from dynatide.controller.notices import incidents, messages
from dynatide.controller.notices.catalogue import Notice
from dynatide.controller.notices.messages import Origin
from dynatide.controller.report import Report
from dynatide.store.notices import Condition, Message, NoticeState
from dynatide.store.state_table import Store

_ATTEMPTS = 5  # to get a write in between other shards'
_RESEND_SECONDS = 50  # until then, the run that stored a message may still be sending it
_MOST_UNSENT = 10  # for each topic


class Notifier:
    def __init__(
        self, clients: Clients, store: Store, topics: Sequence[str], origin: Origin
    ) -> None:
        self._clients, self._store, self._topics, self._origin = clients, store, topics, origin
        self._known = NoticeState()  # serves while the state table does not
        self._unsaved = False

    def tell(self, report: Report, now: float, scheduled: bool = False) -> None:
        """The scheduled run also sends what others left waiting, and says what is resolved."""
        if not (report.conditions or scheduled):
            return

        def decide(state: NoticeState) -> list[Message]:
            incidents.note(state, report.conditions, now)
            news = list(incidents.announce(state, now))
            if scheduled and report.healthy:
                news += incidents.resolve(state, now)
            return self._fill_outbox(state, news, now)

        if sent := self._publish(self._update(decide), report):
            self._update(lambda state: _remove(state, sent))

    def told(self, notice: Notice) -> set[str]:
        """What this notice is open for, by the stored state if that can be read."""
        with suppress(*AWS_ERRORS):
            return set(self._store.notices()[0].open(notice.name))
        return set(self._known.open(notice.name))

    def _fill_outbox(
        self, state: NoticeState, news: Sequence[incidents.Incident], now: float
    ) -> list[Message]:
        """Returns what this run is to send."""
        worded = [(messages.subject(i, self._origin), messages.body(i, self._origin)) for i in news]
        due, outbox = [], []
        for topic in self._topics:
            unsent = [m for m in state.outbox if m.topic == topic][-_MOST_UNSENT:]
            theirs = [m for m in unsent if now < m.at + _RESEND_SECONDS]
            overdue = [(m.subject, m.body) for m in unsent if m not in theirs]
            ours = [Message(topic, *words, now) for words in overdue + worded]
            due += ours
            outbox += theirs + ours
        state.outbox = outbox
        return due

    def _publish(self, due: Sequence[Message], report: Report) -> list[Message]:
        sent, failing = [], set()
        for message in due:
            if message.topic in failing:
                continue
            try:
                publish(self._clients, message)
                sent.append(message)
            except AWS_ERRORS as error:
                failing.add(message.topic)
                report.failed(message.topic, error)
                report.healthy = False  # the heartbeat alarm is then the only way to be heard
        return sent

    def _update[T](self, change: Callable[[NoticeState], T]) -> T:
        """Apply `change` to the stored state or, failing that, to this container's copy."""
        with suppress(*AWS_ERRORS):
            for _ in range(_ATTEMPTS):
                stored, revision = self._store.notices()
                state = deepcopy(stored)
                if self._unsaved:
                    _merge(state, deepcopy(self._known))
                result = change(state)
                if state == stored or self._store.save_notices(state, revision):
                    self._known, self._unsaved = state, False
                    return result
            self._known = stored
        self._unsaved = True
        return change(self._known)


def publish(clients: Clients, message: Message) -> None:
    clients.sns.publish(
        TopicArn=message.topic,
        Subject=message.subject,
        Message=message.body,
        MessageStructure="json",
    )


def _remove(state: NoticeState, sent: Sequence[Message]) -> None:
    state.outbox = [message for message in state.outbox if message not in sent]


def _merge(state: NoticeState, unsaved: NoticeState) -> None:
    """Take in what this container saw and sent while it could not store that."""
    for notice, conditions in unsaved.conditions.items():
        known = state.conditions.setdefault(notice, {})
        for about, ours in conditions.items():
            theirs = known.get(about)
            if theirs is None or _progress(ours) > _progress(theirs):
                known[about] = ours
    for notice, at in unsaved.announced_at.items():
        state.announced_at[notice] = max(at, state.announced_at.get(notice, 0))
    state.outbox += [message for message in unsaved.outbox if message not in state.outbox]


def _progress(condition: Condition) -> tuple[bool, float]:
    return bool(condition.incident) and not condition.over, condition.last_seen
