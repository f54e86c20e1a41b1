import itertools
import ssl

import pytest
import trustme

from condor_ledger.config import convert
from condor_ledger.notify.outbox import Outbox, Sender
from condor_ledger.notify.settings import NotifySettings, check_targets
from condor_ledger.rules.decisions import Action, ActionState
from condor_ledger.store.audit import save_actions
from condor_ledger.store.counters import Counters
from condor_ledger.store.database import open_database
from tests.support.logtext import T0
from tests.support.receivers import MailReceiver, WebhookReceiver

SENTENCE = "runaway: attempt 1 has run 24h 0m on wn1; the limit is 24h"


class Office:
    """An outbox with a target named ops, and a clock that only the test moves."""

    def __init__(self, database):
        self.database, self.now, self.target = database, float(T0), None
        self._ids = itertools.count(1)

    async def restart(self):
        self.counters = await Counters.load(self.database)
        self.outbox = Outbox(self.database, self.counters, lambda: self.now)
        self._sender = Sender("ops", self.database, self.counters, lambda: self.now)

    def configure(self, **keys):
        assert "email" not in keys or "smtp_port" in keys, "a test must name its own mail server"
        self.target = convert(keys, NotifySettings)
        check_targets({"ops": self.target})

    async def decide(self, count=1, targets=("ops",), state="done", **fields):
        fields = {"owner": "alice", "rule": "runaway", "action": "hold", "explanation": SENTENCE} | fields
        fields |= {"attempt_key": None, "schedd": "ap", "global_job_id": None, "episode": "1"}
        fields |= {"state": ActionState(state), "decided_at": self.now}
        ids = itertools.islice(self._ids, count)
        actions = [Action(action_id=n, job_key=f"1.{n}-a", job_id=f"1.{n}", **fields) for n in ids]
        news = self.outbox.announce([(action, targets) for action in actions])
        await self.database.commit([save_actions(actions), *news])
        self.outbox.wake(actions)

    async def after(self, seconds):
        """Move the clock, do all that is due, and return the seconds until more will be."""
        self.now += seconds
        while (next_at := await self._sender.step(self.target)) <= self.now:
            pass
        return next_at - self.now

    def counts(self):
        """Sent, failed and waiting."""
        names = ("sent", "failed", "waiting")
        return tuple(self.counters.series(f"notifications_{name}").get(("ops",), 0) for name in names)


@pytest.fixture
async def office(tmp_path):
    async with open_database(tmp_path / "ledger.db", "run", scratch=True) as database:
        office = Office(database)
        await office.restart()
        yield office


@pytest.fixture
def hook():
    with WebhookReceiver() as receiver:
        yield receiver


@pytest.fixture
def smtp():
    with MailReceiver() as receiver:
        yield receiver


@pytest.fixture
def certificate(tmp_path):
    """A server's TLS context, and the file of the authority that signed it."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, str(tmp_path / "ca.pem")
