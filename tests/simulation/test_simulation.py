import pytest

from tests.simulation.scenario import Scenario


@pytest.mark.parametrize("first", [1, 11, 21, 41])
async def test_no_wrong_repeated_or_missing_action(tmp_path, first):
    actions = 0
    for seed in range(first, first + 10):
        (directory := tmp_path / str(seed)).mkdir()
        scenario = Scenario(seed, directory)
        try:
            actions += await scenario.run()
        except AssertionError as error:
            pytest.fail(f"seed {seed}: {error}\n{scenario.tale()}")
    assert actions >= 10
