import pytest

from tests.simulation.scenario import Scenario

# Each of these meets a rare order of events.
RARE = [
    [117, 300, 561, 636, 637, 748, 749, 781, 1153, 1176, 1404, 1466],
    [1719, 2328, 2919, 3088, 3125, 3564, 3766, 5254, 5286, 5522, 5688, 6185, 7109],
    [7941, 8114, 8235, 8939, 9022, 9615, 9996, 11308, 11310, 13009, 13579],
    [
        100007,
        100016,
        100070,
        100088,
        100092,
        100172,
        100376,
        100972,
        101082,
        101207,
        101418,
        *range(100001, 100007),
    ],
]


@pytest.mark.parametrize("seeds", [range(1, 11), range(11, 21), range(21, 31), range(41, 51), *RARE])
async def test_no_wrong_repeated_or_missing_action(tmp_path, seeds):
    actions = 0
    for seed in seeds:
        (directory := tmp_path / str(seed)).mkdir()
        scenario = Scenario(seed, directory)
        try:
            actions += await scenario.run()
        except AssertionError as error:
            pytest.fail(f"seed {seed}: {error}\n{scenario.tale()}")
    assert actions >= len(seeds)
