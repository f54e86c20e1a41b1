import pytest

from tests.support.world import World


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path) as world:
        yield world
