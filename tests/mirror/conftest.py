import contextlib

import pytest

from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres()) as server:
        server.create()
        yield server


@pytest.fixture
def url(postgres):
    postgres.start()
    return postgres.new_database()
