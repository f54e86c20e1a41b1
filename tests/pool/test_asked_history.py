"""The history as a real schedd tells it."""

import asyncio
import time

import pytest

from condor_ledger.events.history_parse import parse_history, start_of_history
from condor_ledger.events.model import AdKind
from condor_ledger.schedd.asked_history import AskedHistory, ads_of_jobs
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from tests.support.pool import Pool
from tests.support.waiting import wait_until

SCAN_LIMIT = 600
NOW = int(time.time())
WEEK_AGO = NOW - 7 * 86400
NAMED = ("TIER", "Doubled", "Absent")
FILES = {AdKind.FINAL: "history", AdKind.EPOCH: "epoch_history"}
BANNERS = {
    AdKind.FINAL: '*** Offset = 0 ClusterId = {0} ProcId = 0 Owner = "alice" CompletionDate = {1}',
    AdKind.EPOCH: 'EpochWriteDate = {1}\n*** EPOCH ClusterId={0} ProcId=0 RunInstanceId=0 Owner="alice"',
}
both_kinds = pytest.mark.parametrize("kind", list(AdKind), ids=lambda kind: kind.name)


@pytest.fixture(scope="module")
def shared_pool(condor_installation):
    pool = Pool(
        condor_installation,
        f"HISTORY_HELPER_MAX_HISTORY = {SCAN_LIMIT}\nSYSTEM_JOB_MACHINE_ATTRS = Cpus Arch",
    )
    yield pool
    pool.stop()


@pytest.fixture
def ask(shared_pool, monkeypatch):
    """Runs a coroutine function on a client of the pool, whose history starts empty."""
    for name, value in shared_pool.environment.items():
        monkeypatch.setenv(name, value)
    for name in FILES.values():
        for path in (shared_pool.directory / "spool").glob(f"{name}*"):
            path.unlink()
    with asyncio.Runner() as runner:
        client = ScheddClient(30)
        yield lambda function, *arguments: runner.run(function(client, *arguments))
        runner.run(client.__aexit__())


async def pages(client, kind, marker=b""):
    return [page async for page in AskedHistory(client, kind, marker).news(NAMED)]


def clusters(found):
    return [ad.cluster for ads, _ in found for ad in ads]


def append(pool, kind, numbers, date=NOW):
    path = pool.directory / "spool" / FILES[kind]
    with path.open("a") as file:
        for number in numbers:
            file.write(
                f'ClusterId = {number}\nProcId = 0\nOwner = "alice"\nQDate = {WEEK_AGO}\nJobStatus = 4\n'
                f"LeaveJobInQueue = false\nEnteredCurrentStatus = {date}\nCompletionDate = {date}\n"
                f"{BANNERS[kind].format(number, date)}\n"
            )
    return path


def rotate(path, day):
    return path.rename(f"{path}.202001{day:02}T000000")


@both_kinds
def test_the_whole_past_comes_once_and_from_any_marker_despite_the_scan_limit(shared_pool, ask, kind):
    assert ask(pages, kind) == []
    rotate(append(shared_pool, kind, range(1, 701)), 1)
    append(shared_pool, kind, range(701, 1301))

    found = ask(pages, kind)

    assert clusters(found) == list(range(1, 1301))
    assert max(len(ads) for ads, _ in found) == 500
    for ads, marker in found:
        assert clusters(ask(pages, kind, marker)) == list(range(ads[-1].cluster + 1, 1301))


@both_kinds
def test_news_through_rotation_twins_and_old_dates(shared_pool, ask, kind):
    followers = []

    async def news(client):
        followers.append(followers[0] if followers else AskedHistory(client, kind, b""))
        return clusters([page async for page in followers[0].news(NAMED)])

    path = append(shared_pool, kind, [1, 2, 3])
    assert (ask(news), ask(news)) == ([1, 2, 3], [])
    append(shared_pool, kind, [4, 3])
    assert (ask(news), ask(news)) == ([4, 3], [])
    append(shared_pool, kind, [5], date=WEEK_AGO)
    first = rotate(path, 1)
    append(shared_pool, kind, [6])
    assert ask(news) == [5, 6]
    first.unlink()  # with all but the last of the marked ads
    append(shared_pool, kind, range(7, 100))
    assert ask(news) == list(range(7, 100))
    path.unlink()
    append(shared_pool, kind, [200, 201])
    assert (ask(news), ask(news)) == ([200, 201], [])


def test_without_condor_history_it_reads_as_far_as_the_schedd_allows(shared_pool, ask, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    append(shared_pool, AdKind.FINAL, range(1, 701))

    found = ask(pages, AdKind.FINAL)

    assert clusters(found) == list(range(101, 701))
    assert "only the newest 600 ads" in caplog.text
    assert ask(pages, AdKind.FINAL, found[-1][1]) == []


def test_a_job_is_found_behind_ads_with_old_dates_but_not_in_the_distant_past(shared_pool, ask):
    for kind in AdKind:
        append(shared_pool, kind, range(1, 301), date=WEEK_AGO)
        append(shared_pool, kind, [301, 302, 303])
    append(shared_pool, AdKind.FINAL, [304, 305], date=WEEK_AGO)

    def found(jobs):
        return sorted((ad.cluster, ad.kind.name) for ad in ask(ads_of_jobs, jobs, NOW - 60, NAMED))

    assert found([(1, 0), (302, 0), (304, 0)]) == [(302, "EPOCH"), (302, "FINAL"), (304, "FINAL")]
    assert found([(303, 0), *((302, proc) for proc in range(1, 1500))]) == [(303, "EPOCH"), (303, "FINAL")]


def test_real_ads_are_those_of_the_files_whichever_way_they_come(pool, ask):
    own = {
        "MY.TIER": r'"a \"b\" c:\d é"',
        "MY.Doubled": "size(Environment) * 2.5",
        "environment": "SECRET=hunter2",
        "request_memory": "ifThenElse(true, 32, 64)",
    }
    held = pool.submit(arguments=0, on_exit_hold=True, **own)
    unstartable = pool.submit(transfer_input_files="/no/such", should_transfer_files="yes", **own)
    pool.wait_until_gone(pool.submit(arguments=0, **own))
    for job in (held, unstartable):
        pool.wait_for_job(job, "JobStatus == 5")
    wait_until(lambda: not pool.processes("condor_shadow"), "the shadows to end")
    pool.remove_all_jobs()

    in_files = []
    for kind, name in FILES.items():
        data = (pool.directory / "spool" / name).read_bytes()
        ads = parse_history(data, offset=0, state=start_of_history(), final=True, named=NAMED).events
        assert len({ad.cluster for ad in ads}) == 3
        assert [ad for page, _ in ask(pages, kind) for ad in page] == ads
        in_files += ads
    asked = ask(ads_of_jobs, {(ad.cluster, ad.proc) for ad in in_files}, NOW, NAMED)

    assert asked == sorted(in_files, key=lambda ad: ad.kind)
    assert asked[-1].attributes["TIER"] == 'a "b" c:\\d é'
    assert "MachineAttrArch0" in asked[0].machine
    assert "hunter2" not in repr(asked)


def test_a_schedd_with_no_history_has_no_news_and_one_that_is_down_is_unavailable(shared_pool, ask):
    pool, original = shared_pool, shared_pool.config_path.read_text()

    def configure(text, has_history):
        pool.config_path.write_text(text)
        pool.run("condor_reconfig", "-schedd")
        look = ("condor_config_val", "-schedd", "HISTORY")
        wait_until(lambda: ("spool" in pool.run(*look, check=False)) == has_history, "the reconfig")

    configure(f"{original}\nHISTORY =\nJOB_EPOCH_HISTORY =\n", has_history=False)
    assert [ask(pages, kind) for kind in AdKind] == [[], []]
    assert ask(ads_of_jobs, [(1, 0)], NOW, NAMED) == []
    configure(original, has_history=True)

    pool.stop_schedd()
    with pytest.raises(ScheddUnavailable):
        ask(pages, AdKind.FINAL)
    pool.start_schedd()
