"""Where the tests find the checkout and their input."""

import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
RECORDINGS = CHECKOUT / "tests" / "recordings"

# Logs from other people's pools are not ours to distribute, so this skip is allowed in CI too.
SHARED_LOGS = Path(os.environ.get("CONDOR_LEDGER_TEST_LOGS") or CHECKOUT.parent / "shared/logs").resolve()
needs_shared_logs = pytest.mark.skipif(
    not SHARED_LOGS.is_dir(), reason="CONDOR_LEDGER_TEST_LOGS names no folder of other pools' logs"
)
