import math

from hypothesis import given
from hypothesis import strategies as st

from condor_ledger.rules.deadlines import Deadlines


@given(
    st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from([1, 2, 3, 4, math.inf]))), st.integers(0, 5)
)
def test_only_each_job_s_latest_deadline_counts(changes, now):
    deadlines = Deadlines()
    for key, time in changes:
        deadlines.set(key, time)
    latest = sorted((time, key) for key, time in dict(changes).items())
    assert deadlines.pop_due(now, 99) == [key for time, key in latest if time <= now]
    assert deadlines.next_at() == min((time for time, _ in latest if time > now), default=math.inf)
