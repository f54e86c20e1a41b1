"""What a test does when a program or a right that it needs is absent."""

import os

import pytest


def missing_component(reason):
    """Skip the test, or fail it in CI, where a skip would pass for coverage."""
    __tracebackhide__ = True
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{reason} (with CI=true this is a failure, not a skip)", pytrace=False)
    pytest.skip(reason)
