"""Messages wait in the database until they are delivered. Each target has a sender with a task of its own."""

import asyncio
import logging
import math
import uuid
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from condor_ledger.durations import format_duration
from condor_ledger.notify.messages import LONGEST_SENTENCE, compose, count
from condor_ledger.notify.settings import MAIL, NotifySettings
from condor_ledger.notify.transports import Undelivered, describe, post, send_mail
from condor_ledger.pacing import wait_for_wake_up
from condor_ledger.rules.decisions import Action, ActionState
from condor_ledger.store import outbox as store
from condor_ledger.store.counters import Counters, Increments
from condor_ledger.store.database import Database
from condor_ledger.store.outbox import Message, PendingDecisions, load_targets, save_pending
from condor_ledger.store.statements import Statement
from condor_ledger.text import counted, one_line

log = logging.getLogger(__name__)

SENT = "notifications_sent"
FAILED = "notifications_failed"
RETRIES = "notification_retries"
WAITING = "notifications_waiting"  # goes down as well as up

_FIRST_DELAY_SECONDS = 5
_LONGEST_DELAY_SECONDS = 600
_MOST_DOUBLINGS = 20


class Sender:
    def __init__(self, name: str, database: Database, counters: Counters, clock: Callable[[], float]) -> None:
        self._name, self._database, self._counters, self._clock = name, database, counters, clock
        self._started_at = clock()
        self._sent_at: dict[str, float] = {}  # by audience

    async def step(self, target: NotifySettings | None) -> float:
        """Compose the messages that are due, and try to send one. Returns when there is more to do."""
        messages = await store.load_messages(self._database, self._name)
        if target is None:
            await self._abandon(messages)
            return math.inf
        # Decisions go on gathering behind an undelivered message, so an outage does not end in a flood.
        busy, due_at = {message.audience for message in messages}, math.inf
        for pending in await store.load_batches(self._database, self._name, per_owner=target.per_owner):
            if pending.audience in busy:
                continue
            if (time := self._due_at(target, pending)) > self._clock():
                due_at = min(due_at, time)
            elif composed := await self._compose(target, pending):
                messages.append(composed)
        first = min(messages, key=lambda message: message.due_at, default=None)
        if first is None or first.due_at > self._clock():
            return min(due_at, first.due_at if first else math.inf)
        await self._try(target, first)
        return self._clock()

    def _due_at(self, target: NotifySettings, pending: PendingDecisions) -> float:
        # Downtime is no quiet spell: the rest of a cluster may be about to be decided.
        quiet_at = max(pending.last_at, self._started_at) + target.quiet
        gathered_at = min(quiet_at, max(pending.first_at, self._started_at) + target.max_wait)
        return max(gathered_at, self._sent_at.get(pending.audience, -math.inf) + target.cool_down)

    async def _compose(self, target: NotifySettings, pending: PendingDecisions) -> Message | None:
        digest = await store.load_digest(self._database, pending, target.sentences)
        decisions, recipient = count(digest), target.recipient(pending.audience)
        if not decisions:  # their audit rows have been deleted
            await self._commit([store.delete_batch(pending)])
            return None
        if target.kind == MAIL and recipient is None:
            owner = one_line(pending.audience, LONGEST_SENTENCE)
            reason = f"the owner {owner!r} is no plain account name" if owner else "the owner is not known"
            await self._drop(pending, decisions, reason)
            return None
        key, now = uuid.uuid4().hex, self._clock()
        try:
            body = compose(target, pending, digest, key, now)
        except Exception as error:
            await self._drop(pending, decisions, f"it cannot be composed: {describe(error)}")
            return None
        message = Message(
            key, self._name, pending.audience, target.kind, recipient, body, decisions, pending.last_at, now
        )
        await self._commit([store.delete_batch(pending), store.save_message(message)], waiting=1)
        return message

    async def _try(self, target: NotifySettings, message: Message) -> None:
        expires_at = message.last_news_at + target.give_up_after
        if (message.kind == MAIL) != (target.kind == MAIL):
            await self._give_up(message, "the target has changed between mail and webhook")
        elif self._clock() >= expires_at:
            await self._give_up(message, f"it is older than {target.give_up_after.text}")
        elif (problem := await self._send(target, message)) is None:
            self._sent_at[message.audience] = self._clock()
            await self._commit([store.delete_message(message)], SENT, waiting=-1)
            log.info("notify.%s: sent %s", self._name, _label(message))
        elif problem.permanent:
            self._sent_at[message.audience] = self._clock()
            await self._give_up(message, str(problem))
        else:
            await self._put_off(message, problem, expires_at)

    async def _send(self, target: NotifySettings, message: Message) -> Undelivered | None:
        try:
            await (
                send_mail(target, message) if target.kind == MAIL else post(target, message, self._clock())
            )
        except Undelivered as problem:
            return problem
        except TimeoutError:
            return Undelivered(f"no answer within {target.timeout.text}")
        except Exception as error:  # whatever a server does, the daemon goes on
            return Undelivered(describe(error))
        return None

    async def _put_off(self, message: Message, problem: Undelivered, expires_at: float) -> None:
        now = self._clock()
        back_off = min(_FIRST_DELAY_SECONDS << min(message.tries, _MOST_DOUBLINGS), _LONGEST_DELAY_SECONDS)
        message.tries += 1
        message.due_at = min(now + max(back_off, problem.retry_after), expires_at)
        await self._commit([store.save_message(message)], RETRIES)
        then = "trying again" if message.due_at < expires_at else "giving up"
        delay = format_duration(round(message.due_at - now))
        log.warning(
            "notify.%s: cannot send %s: %s; %s in %s", self._name, _label(message), problem, then, delay
        )

    async def _abandon(self, messages: Sequence[Message]) -> None:
        reason = "the target has left the configuration"
        for message in messages:
            await self._give_up(message, reason)
        for pending in await store.load_batches(self._database, self._name, per_owner=False):
            await self._drop(pending, count(await store.load_digest(self._database, pending, 0)), reason)

    async def _give_up(self, message: Message, reason: str) -> None:
        await self._commit([store.delete_message(message)], FAILED, waiting=-1)
        log.error("notify.%s: gave up %s: %s", self._name, _label(message), reason)

    async def _drop(self, pending: PendingDecisions, decisions: int, reason: str) -> None:
        await self._commit([store.delete_batch(pending)], FAILED)
        log.error("notify.%s: gave up news of %s: %s", self._name, counted(decisions, "decision"), reason)

    async def _commit(self, statements: list[Statement], *counters: str, waiting: int = 0) -> None:
        increments = Increments()
        increments.add(WAITING, self._name, amount=waiting)
        for counter in counters:
            increments.add(counter, self._name)
        await self._database.commit([*statements, increments.save()])
        self._counters.apply(increments)


def _label(message: Message) -> str:
    recipient = f" to {message.recipient}" if message.recipient else ""
    return f"message {message.key} ({counted(message.decisions, 'decision')}){recipient}"


# Due times are wall-clock times and sleeps are not, so a clock that is stepped is noticed within this.
_LONGEST_SLEEP_SECONDS = 10
# Actions can end one by one, and each look at the outbox reads all of a target's pending decisions.
_SHORTEST_SLEEP_SECONDS = 0.1


class Outbox:
    def __init__(self, database: Database, counters: Counters, clock: Callable[[], float]) -> None:
        self._database, self._counters, self._clock = database, counters, clock
        self._targets: Mapping[str, NotifySettings] = {}
        self._wake_ups: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._configured = asyncio.Event()

    def configure(self, targets: Mapping[str, NotifySettings]) -> None:
        self._targets = targets
        zeros = Increments()  # an alert on an increase misses a series that starts at 1
        for name in targets:
            zeros.amounts.update({(counter, (name,)): 0 for counter in (SENT, FAILED, RETRIES, WAITING)})
        self._counters.apply(zeros)
        self._configured.set()
        self._wake_all()

    def announce(self, ended: Sequence[tuple[Action, Sequence[str]]]) -> list[Statement]:
        """What to commit with these actions' audit rows."""
        pieces = [
            (name, action.owner or "", action.action_id)
            for action, names in ended
            for name in dict.fromkeys(names)
        ]
        return [save_pending(pieces, self._clock())]

    def wake(self, actions: Sequence[Action]) -> None:
        if any(action.state is not ActionState.PENDING for action in actions):
            self._wake_all()

    async def run(self) -> None:
        left_over = await load_targets(self._database)
        served: set[str] = set()
        async with asyncio.TaskGroup() as tasks:
            while True:
                for name in {*left_over, *self._targets} - served:
                    served.add(name)
                    tasks.create_task(self._serve(name))
                await wait_for_wake_up(self._configured, None)

    async def _serve(self, name: str) -> None:
        sender, wake_up = Sender(name, self._database, self._counters, self._clock), self._wake_ups[name]
        while True:
            next_at = await sender.step(self._targets.get(name))
            if next_at > self._clock():
                await asyncio.sleep(_SHORTEST_SLEEP_SECONDS)
                await wait_for_wake_up(wake_up, min(next_at - self._clock(), _LONGEST_SLEEP_SECONDS))

    def _wake_all(self) -> None:
        for wake_up in self._wake_ups.values():
            wake_up.set()
