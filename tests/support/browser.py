"""The system's Chromium, driven by Playwright. No browser is downloaded."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from tests.support.provisioning import require_program

# Or Chromium calls its maker's hosts at every start.
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def find_chromium():
    return shutil.which("chromium-browser") or require_program("chromium", ["chromium", "fonts-dejavu-core"])


@contextlib.contextmanager
def chromium():
    """Keep it to one module: Playwright's event loop is in the way of asyncio tests while it runs."""
    program = find_chromium()
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=program, args=OFFLINE)) as browser,
    ):
        yield browser
