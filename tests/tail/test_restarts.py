"""Whatever the writer does and wherever a crash falls: every event exactly once, or a gap."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_ledger.tail.follower import Follower
from condor_ledger.tail.trust import Trust
from tests.support.paths import CHECKOUT
from tests.tail.reading import Tail, append, sources
from tests.tail.rotating_writer import FORMATS, START, RotatingWriter

polls = st.fixed_dictionaries(
    {
        "limit": st.sampled_from([50, 700, 1 << 20]),
        "keep": st.sampled_from([None, None, None, 0, 1, 2, 99]),
        "thorough": st.booleans(),
    }
)
pauses = st.lists(polls, max_size=2)
steps = st.one_of(
    st.tuples(st.just("write"), st.integers(1, 15), pauses),
    st.tuples(st.just("half"), st.integers(1, 80), pauses),
    st.tuples(st.just("late"), st.integers(1, 3), pauses),
    st.tuples(st.just("repeat"), st.none(), pauses),
    *[
        st.tuples(st.just(kind), st.tuples(st.booleans(), st.booleans()), pauses)
        for kind in ("turn", "turn+")
    ],
)


def play(writer, reader, script, *, late_appends):
    writer.write()
    reader.catch_up()
    for kind, detail, pause in script:

        def poll(pause=pause):
            for options in pause:
                reader.step(**options)

        if kind == "write":
            writer.write(detail)
        elif kind == "half":
            event = writer.next_event()
            append(writer.path, event[:detail])
            poll()
            append(writer.path, event[detail:])
        elif kind == "late" and late_appends:
            writer.write_late(detail)
        elif kind == "repeat":
            writer.repeat()
        elif kind.startswith("turn"):
            reset, doubled = detail
            for _ in writer.rotation_steps(reset):
                poll()
            poll()
            writer.begin(doubled)
            poll()
            if kind == "turn+":
                writer.repeat()
            writer.write()
        poll()
    return reader.catch_up()


def run(style, max_rotations, script, *, late_appends):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "EventLog"
        writer, reader = RotatingWriter(path, style, max_rotations=max_rotations), Tail(path)
        try:
            return writer, play(writer, reader, script, late_appends=late_appends)
        finally:
            reader.stop()


@pytest.mark.slow
@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.sampled_from(FORMATS), st.lists(steps, min_size=5, max_size=20))
def test_with_enough_rotations_kept_every_event_is_read_once(style, script):
    writer, store = run(style, 50, script, late_appends=True)
    assert sorted(store.clusters) == writer.written
    assert (len(store.chains), store.gaps, store.damage) == (1, [], [])


@pytest.mark.slow
@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.sampled_from(FORMATS), st.integers(1, 3), st.lists(steps, min_size=5, max_size=20))
def test_with_few_rotations_kept_each_lost_event_lies_in_a_gap(style, max_rotations, script):
    # Nothing can show that a late append went to a file that was then deleted while we were down.
    writer, store = run(style, max_rotations, script, late_appends=False)
    assert not Counter(store.clusters) - Counter(writer.written)
    assert store.clusters == sorted(store.clusters)
    lost = [START + cluster for cluster in Counter(writer.written) - Counter(store.clusters)]

    def covers(gap, moment):
        return (gap.after or 0) <= moment <= (gap.before or moment)

    assert all(any(covers(gap, moment) for gap in store.gaps) for moment in lost)
    assert all(any(covers(gap, moment) for moment in lost) for gap in store.gaps if gap.certain)


@pytest.mark.slow
@pytest.mark.parametrize("style", FORMATS)
async def test_restarts_beside_a_writer_in_another_process(tmp_path, store, style):
    path, events = tmp_path / "EventLog", 3000
    command = [sys.executable, "-m", "tests.tail.rotating_writer", path, f"--format={style}"]
    with subprocess.Popen([*command, f"--events={events}", "--rate=2000"], cwd=CHECKOUT) as writer:
        for goal in range(200, events + 1, 200):
            async with Follower(sources(path), store.known, Trust()) as follower:
                await store.follow(follower, lambda goal=goal: len(store.events) >= goal)
                if goal < events:
                    await follower.read()  # never committed
    assert writer.returncode == 0
    assert sorted(store.clusters) == list(range(1, events + 1))
    assert (store.gaps, store.damage) == ([], [])
