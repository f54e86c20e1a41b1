import pytest

from condor_ledger.errors import UsageError
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob, find_jobs, read_stories
from tests.reports.samples import Sample

GLOBAL_ID = "ap.example.org#12.1#1773144000"
KEY = "12.1-aaaa0000"
NAMES_OF_ONE_JOB = ["12.1", "012.001", "012.001.000", GLOBAL_ID, KEY, "12.1-0001"]


@pytest.fixture
def sample():
    sample = Sample()
    for job_id in ("1.0", "12.10", "120.1"):
        sample.job(job_id, {})
    sample.job("12.1", {}, global_job_id=GLOBAL_ID)
    sample.insert("merged_jobs", job_key="12.1-0001", merged_into=KEY)
    return sample


def found(sample, name):
    return find_jobs(sample.connection, parse_job_name(name))


@pytest.mark.parametrize("name", NAMES_OF_ONE_JOB)
def test_each_name_finds_the_job(sample, name):
    assert [job.job_key for job in found(sample, name)] == [KEY]


def test_a_cluster_is_all_of_its_jobs_and_no_others(sample):
    assert [job.job_id for job in found(sample, "12")] == ["12.1", "12.10"]


def test_a_repeated_id_is_not_guessed_at(sample):
    other = sample.job("12.1", tag="bbbb0000", schedd="other.example.org")
    with pytest.raises(AmbiguousJob) as ambiguity:
        found(sample, "12.1")
    assert [job.job_key for job in ambiguity.value.candidates] == [KEY, other]
    assert [job.job_key for job in found(sample, GLOBAL_ID)] == [KEY]


def test_an_unknown_global_job_id_points_to_the_plain_id(sample):
    with pytest.raises(NoSuchJob, match=r"there is one with the id 1\.0"):
        found(sample, "ap.example.org#1.0#1773144000")


@pytest.mark.parametrize("text", ["", "alice", "1.2.3", "12.%", "9" * 5000])
def test_what_names_no_job_is_wrong_usage(text):
    with pytest.raises(UsageError, match="names no job"):
        parse_job_name(text)


def test_any_number_of_names_give_each_job_once(sample):
    names = [parse_job_name(str(cluster)) for cluster in [*range(5000), "12.1"]]
    assert len(list(list_jobs(sample.connection, Filters(jobs=names)))) == 4


def test_a_story_has_only_the_actions_on_its_own_job(sample):
    sample.action(KEY)
    sample.action("12.1-cccc0000", rule="of another job")
    (story,) = read_stories(sample.connection, found(sample, "12.1"))
    assert [action.rule for action in story.actions] == ["runaway"]


@pytest.mark.parametrize("name", ["12", *NAMES_OF_ONE_JOB])
def test_the_work_for_a_story_does_not_grow_with_the_record(sample, name):
    def steps():
        taken = []
        sample.connection.set_progress_handler(lambda: taken.append(1), 10)
        assert list(read_stories(sample.connection, found(sample, name)))
        sample.connection.set_progress_handler(None, 0)
        return len(taken)

    before = steps()
    for cluster in range(1000, 1500):
        key = sample.job(f"{cluster}.0", {"checkpoint_list": [[1, "x"]]})
        sample.action(key, 1)
        sample.insert("merged_jobs", job_key=f"{cluster}.0-00", merged_into=key)
    assert steps() < before + 50
