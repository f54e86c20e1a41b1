import asyncio
import signal

from condor_ledger.processes import kill


async def test_a_running_child_is_killed():
    child = await asyncio.create_subprocess_exec("sleep", "600")
    kill(child)
    assert await child.wait() == -signal.SIGKILL


async def test_a_child_that_is_just_ending_keeps_its_status_and_draws_no_warning(caplog):
    for _ in range(200):
        child = await asyncio.create_subprocess_exec("true", stdout=asyncio.subprocess.PIPE)
        await child.stdout.read()
        kill(child)
        assert await child.wait() in (0, -signal.SIGKILL)
    assert caplog.text == ""
