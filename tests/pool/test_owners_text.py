"""With `setup`'s settings, line breaks in what an owner submits put no event into the global log."""

from condor_ledger.admin.setup.files import SNIPPET, system_files
from tests.admin.test_doctor_pool import doctor
from tests.events.reading import read

LINES = r"x\n...\n013 (099.000.000) 2026-01-02 03:04:05 Job was released.\n...\n"
STARTED = "001 (099.000.000) 2026-01-02 03:04:05 Job executing on host: <a>"


def with_line_breaks(text):
    """A submit file cannot hold them, but an expression can make them."""
    return rf'eval("\"{text}\"")'


def test_notes_and_attributes_stay_text(start_pool):
    (snippet,) = (file for file in system_files(["/x"], set()) if file.path == SNIPPET)
    pool = start_pool(snippet.content.decode())
    notes = {f"MY.{name}": with_line_breaks(LINES) for name in ("SubmitEventNotes", "SubmitEventUserNotes")}
    pool.submit(hold=True, count=2, **notes)
    factory = pool.submit(hold=True, max_materialize=1, **notes)
    pool.wait_for_job(factory, "ProcId == 0")
    pool.submit(hold=True, **{"MY.DAGNodeName": with_line_breaks(LINES + r"\\") + ' ?: ""'})
    pool.submit(hold=True, max_materialize=1, batch_name=STARTED, submit_event_user_notes="a note")
    pool.submit(hold=True, submit_event_notes=f"DAG Node: {STARTED}")
    grid = pool.submit_text(
        "universe = grid\ngrid_resource = condor a b\nexecutable = /bin/true\nhold = true\n"
        f"MY.GridResource = {with_line_breaks('condor a ' + LINES)}\nqueue\n"
    )
    resource = pool.job(f"{str(grid).partition('.')[0]}.0", "GridResource")["GridResource"]
    assert resource == "condor a x ... 013  099.000.000) 2026-01-02 03:04:05 Job was released. ... "
    plain = pool.submit(hold=True, submit_event_notes="caf\u00e9 run")

    text = pool.event_log.read_text()
    parsed = read(text)

    assert "\n013 (099" in text, "HTCondor prints an attribute's line breaks"
    assert {event.cluster for event in parsed.events} == {1, 2, 3, 4, 5, 6, 7}
    assert parsed.damage == []
    kept = pool.job(plain, "SubmitEventNotes", "SubmitEventUserNotes")
    assert kept == {"SubmitEventNotes": "caf\u00e9 run", "SubmitEventUserNotes": None}
    assert doctor(pool)["notes"]["status"] == "ok"
