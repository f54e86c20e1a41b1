import pytest

from tests.tail.reading import Store, Tail


@pytest.fixture
def store():
    return Store()


@pytest.fixture
def tail():
    tails = []

    def start(path, **options):
        tails.append(Tail(path, **options))
        return tails[-1]

    yield start
    for each in tails:
        each.stop()
