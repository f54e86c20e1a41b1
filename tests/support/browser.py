"""The system's Chromium, driven by Playwright. No browser is downloaded."""

import contextlib
import os
import shutil

from playwright.sync_api import sync_playwright

from tests.support.components import missing_component
from tests.support.debian_root import _install, _locked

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
    if found := shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    if os.geteuid() != 0:
        missing_component("there is no chromium on PATH; install it, or run the tests as root")
    with _locked() as lock:
        _install("chromium", ["chromium", "fonts-dejavu-core"], lock)
    return shutil.which("chromium")


@contextlib.contextmanager
def chromium():
    """Keep it to one module: Playwright's event loop is in the way of asyncio tests while it runs."""
    program = find_chromium()
    with (
        sync_playwright() as playwright,
        contextlib.closing(playwright.chromium.launch(executable_path=program, args=OFFLINE)) as browser,
    ):
        yield browser
