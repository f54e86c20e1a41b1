"""The history files of a real schedd, and what its condor_history prints."""

from operator import attrgetter

from tests.tail.reading import Store, Tail

JOBS = 6


def ads_in(path):
    store = Store()
    store.load(path)
    assert store.damage == []
    return sorted(store.events, key=attrgetter("cluster", "time"))


def test_every_form_gives_the_ads_that_were_followed_through_rotation(start_pool, tmp_path):
    per_job = "PER_JOB_HISTORY_DIR = $(LOCK)\nJOB_EPOCH_HISTORY_DIR = $(RUN)"
    pool = start_pool(f"MAX_HISTORY_LOG = 9000\nMAX_HISTORY_ROTATIONS = {JOBS}\n{per_job}")
    spool = pool.directory / "spool"
    reader = Tail(spool / "history")
    for _ in range(JOBS):  # one by one, as two rotations in a second would get the same name
        pool.wait_until_gone(pool.submit(arguments=1, **{"MY.Folder": '"C:\\dir\\"'}))
        followed = reader.catch_up()
    reader.stop()
    assert (followed.clusters, followed.gaps, followed.damage) == ([*range(1, JOBS + 1)], [], [])
    assert len(followed.known) > 2

    for folder, options, ads in (
        ("lock", [], followed.events),
        ("run", ["-epochs"], ads_in(spool / "epoch_history")),
    ):
        assert ads_in(pool.directory / folder) == ads
        assert {ad.cluster for ad in ads} == set(followed.clusters)
        for form in ("-long", "-json", "-jsonl", "-xml"):
            (saved := tmp_path / "saved").write_text(pool.run("condor_history", *options, form))
            assert ads_in(saved) == ads, form
