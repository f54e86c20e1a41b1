"""Where the tests find the checkout and their input."""

from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
RECORDINGS = CHECKOUT / "tests" / "recordings"

# Logs from other people's pools are not ours to distribute, so this skip is allowed in CI too.
SHARED_LOGS = CHECKOUT.parent / "shared" / "logs"
needs_shared_logs = pytest.mark.skipif(
    not SHARED_LOGS.is_dir(), reason="no shared/logs folder beside the checkout"
)
