import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import CHECKOUT
from tests.support.ports import free_port


def test_no_other_worker_gets_a_port_whose_server_is_down():
    ours = {free_port(), free_port()}
    script = "from tests.support.ports import free_port; print(free_port())"
    theirs = int(subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT))
    assert len({*ours, theirs}) == 3


def test_the_kernel_gives_the_port_to_no_other_socket():
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    if low <= 20000 and high == 65535:
        pytest.skip("this host's ephemeral range leaves no ports")
    assert not low <= free_port() <= high
