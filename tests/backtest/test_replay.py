import pytest

from condor_ledger.reports.window import Window
from condor_ledger.rules.settings import WorkSettings
from tests.backtest.trying import core_seconds, tried
from tests.support.logtext import T0, JobLog
from tests.support.record import import_into

NOT_CRITICAL = {"where": 'TIER =!= "Critical"', "clock": "attempt", "limit": "10s"}


@pytest.fixture
def stored(tmp_path):
    def store(*logs, is_global=False):
        records = sorted((record for log in logs for record in log.records), key=lambda text: text[18:37])
        (tmp_path / "log").write_text((JobLog().header().text if is_global else "") + "".join(records))
        import_into(tmp_path / "ledger.db", tmp_path / "log", timezone="UTC")
        return tmp_path / "ledger.db"

    return store


def times(hits):
    return [hit.decided_at.timestamp() - T0 for hit in hits]


def started(job_id="1.0", **machine):
    return JobLog(job_id).submit().execute(100, **machine)


def test_a_warning_and_a_notice_come_once_in_each_attempt(stored):
    database = stored(started().image_size(190).image_size(250).evicted(300).execute(400).terminated(490))
    hits, summary = tried(database, "notify", clock="attempt", limit=100, warn_at=0.8)
    assert (times(hits), [hit.action for hit in hits]) == ([180, 200, 480], ["warn", "notify", "warn"])
    assert summary == [
        "r: would have hit 1 of 1 job (1 notify, 2 warn).",
        "Went on to succeed: 1 of 1.",
        "Core-hours saved: none; the job is assumed to run as it did.",
    ]


def test_a_checkpoint_resets_its_clock_and_limits_what_a_vacate_throws_away(stored):
    database = stored(started(Cpus=2).output_started(150).output_finished(160).terminated(1000))
    hits, _ = tried(database, "vacate", clock="since_checkpoint", limit=100)
    assert (times(hits), core_seconds(hits[0])) == ([260], 2 * (740 - 100))


def test_nothing_is_hit_in_the_rest_of_a_vacated_attempt(stored):
    database = stored(started().checkpointed(300).terminated(1000))
    assert times(tried(database, "vacate", clock="since_checkpoint", limit=100)[0]) == [200]


def test_an_eviction_counts_once_it_has_settled(stored):
    database = stored(started().evicted(200).aborted(900), started("2.0").evicted(300).held(310).aborted(900))
    assert times(tried(database, "notify", where="LedgerEvictions > 0")[0]) == [231]


def test_a_rule_with_no_clock_fires_again_after_being_false(stored):
    database = stored(JobLog().submit().held(10).image_size(15).released(20).held(30).aborted(40))
    assert times(tried(database, "notify", where="JobStatus == 5")[0]) == [10, 30]


@pytest.mark.parametrize("ends_at", [1101, 5000])
def test_an_expression_of_the_time_fires_in_its_second(stored, ends_at):
    database = stored(started().terminated(ends_at))
    assert times(tried(database, "hold", where="LedgerAttemptSeconds >= 1000")[0]) == [1100]


def test_a_job_in_the_queue_is_followed_to_the_end_of_its_log_only(stored):
    database = stored(started(), JobLog("2.0").submit(500))
    hits, summary = tried(database, "hold", clock="attempt", limit=300)
    assert (times(hits), core_seconds(hits[0])) == ([400], 100)
    assert summary[1] == "Went on to succeed: 0 of 1; 1 had not finished."
    assert summary[3] == "Where the log gives no core count, one core is assumed."
    assert tried(database, "hold", clock="attempt", limit=401)[0] == []


def test_the_window_selects_hits_and_clocks_run_from_before_it(stored):
    database = stored(started().evicted(300).execute(400).evicted(600).execute(700).terminated(900))
    hits, _ = tried(database, "notify", Window(T0 + 450, T0 + 800), clock="attempt", limit=100)
    assert times(hits) == [500]


def test_two_jobs_of_one_id_are_judged_apart(stored):
    database = stored(started().terminated(300).submit(9000).execute(9100).terminated(9300, exit_code=1))
    hits, _ = tried(database, "hold", clock="total", limit=150)
    assert (times(hits), [hit.succeeded for hit in hits]) == ([250, 9250], [True, False])


@pytest.mark.parametrize(("is_global", "hit"), [(True, ["1.0", "2.0"]), (False, ["1.0"])])
def test_only_a_global_log_shows_that_a_job_had_no_such_attribute(stored, is_global, hit):
    low = JobLog("1.0").submit().ad(0, 0, TIER="Low").execute(100).terminated(200).ad(200, 5, TIER="Low")
    none = JobLog("2.0").submit(5).ad(5, 0, Owner="alice").execute(100).terminated(200)
    no_ad = started("3.0").terminated(200)
    hits, _ = tried(stored(low, none, no_ad, is_global=is_global), "hold", **NOT_CRITICAL)
    assert [each.job_id for each in hits] == hit


def test_a_bare_name_that_the_machine_has_is_the_machines(stored):
    database = stored(started(Hours=1).terminated(9000))
    assert times(tried(database, "hold", clock="attempt", limit="Hours * 3600")[0]) == [3700]


def test_room_is_made_by_the_least_unsaved_work_of_the_same_schedd(stored):
    old, young = started("1.0").terminated(900), JobLog("2.0").submit().execute(150).terminated(900)
    elsewhere = JobLog("3.0").submit(0, "other.example.org", "192.0.2.9").execute(190).terminated(900)
    database = stored(old, young, elsewhere, JobLog("4.0").submit(200).aborted(800))
    hits, _ = tried(database, "make_room", clock="attempt", limit=10, for_job="ClusterId == 4")
    assert ([hit.job_id for hit in hits], times(hits)) == (["2.0"], [260])
    assert round(hits[0].core_hours_lost * 3600) == 2 * 110


def test_a_large_job_takes_the_cheapest_slots_of_one_host_that_have_its_cores(stored):
    places = {"1.0": ("wn1", 100), "2.0": ("wn1", 110), "3.0": ("wn1", 120), "5.0": ("wn2", 190)}
    running = [
        JobLog(job).submit().execute(at, host, Cpus=2).terminated(900) for job, (host, at) in places.items()
    ]
    large = JobLog("4.0").submit(200).execute(900, Cpus=4).terminated(950)
    hits, _ = tried(stored(*running, large), "make_room", clock="attempt", limit=10, for_job="ClusterId == 4")
    assert [(hit.job_id, hit.for_job_id) for hit in hits] == [("2.0", "4.0"), ("3.0", "4.0")]


@pytest.mark.parametrize(
    ("keys", "remark"),
    [
        ({"where": "TEIR > 1"}, "where: TEIR was never recorded for 1 job (1.0). Did you mean TIER?"),
        (
            {"limit": "TARGET.Hour"},
            "limit: undefined for 1 job (1.0) whose machine's Hour is not in the log. Did you mean Hours?",
        ),
        (
            {"where": "TIER > 1"},
            "where: for 1 job (1.0) the result is an error, so the rule does not fire. "
            'For 1.0, TIER is "Low".',
        ),
        (
            {"where": "HoldReasonCode == 3 || LedgerHolds > 0"},
            "where: undefined for 1 job (1.0): a job has HoldReasonCode only when it is held.",
        ),
        (
            {"clock": "work", "limit": "1h", "config": {"work": WorkSettings(reference=1)}},
            "No host's KFlops is recorded, so every host counts as the reference. Add KFlops to "
            "`ulog_execute_attrs`, or else to SYSTEM_JOB_MACHINE_ATTRS with MachineAttrKFlops0 in "
            "EVENT_LOG_JOB_AD_INFORMATION_ATTRS.",
        ),
    ],
)
def test_it_says_why_a_rule_has_no_answer(stored, keys, remark):
    database = stored(started(Hours=1).ad(100, 1, TIER="Low").terminated(200))
    hits, summary = tried(database, "hold", **({"clock": "attempt", "limit": 1} | keys))
    assert (hits, summary[-1]) == ([], remark)


def test_failed_starts_are_one_hit_that_costs_the_healthy_attempt_nothing(stored):
    log = JobLog().submit()
    for at in range(10, 42, 2):
        log.starter_error(at, "wn9", "no execute directory").evicted(at, code=1007)
    database = stored(log.execute(50).terminated(4000))
    (hit,), _ = tried(database, "retry_elsewhere", where="LedgerAttempts - LedgerStarts >= 3")
    assert hit.explanation == "r: the job has failed to start 3 times; the last failure was on wn9"
    assert (hit.core_hours_saved, hit.core_hours_lost) == (0, 0)
