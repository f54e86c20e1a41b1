from condor_ledger.rules.breaker import Breaker
from condor_ledger.rules.settings import BreakerSettings


def breaker():
    return Breaker(BreakerSettings(window=100, per_owner=2, overall=3), {})


def admitted(breaker, *cases):
    return [breaker.admit(*case) is None for case in cases]


def test_one_owner_opens_it_for_that_owner_and_rule_alone():
    cases = [("r", "alice", 0)] * 9 + [("r", "bob", 0), ("other", "alice", 0)]
    assert admitted(breaker(), *cases) == [True] * 2 + [False] * 7 + [True] * 2


def test_many_owners_open_it_for_all():
    assert admitted(breaker(), *(("r", owner, 0) for owner in "abcde")) == [True] * 3 + [False] * 2


def test_a_steady_trickle_never_opens_it():
    assert all(admitted(breaker(), *(("r", "alice", 60 * n) for n in range(10))))


def test_it_stays_open_until_it_is_closed():
    tripped = breaker()
    assert admitted(tripped, *[("r", "alice", 0)] * 3, ("r", "alice", 9999)) == [True, True, False, False]
    tripped.close(resumed_at=10000)
    assert admitted(tripped, ("r", "alice", 10001)) == [True]
