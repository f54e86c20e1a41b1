"""The cheapest set of slots, against trying every set."""

from itertools import combinations

import classad2
from hypothesis import given
from hypothesis import strategies as st

from condor_ledger.rules.fitting import Offer, cheapest, price
from condor_ledger.schedd.classad_functions import provide_functions_for
from condor_ledger.schedd.slots import find_room

SIZES = st.tuples(st.integers(1, 4), st.integers(1, 4))


def covering(need):
    return lambda offers: all(sum(offer.size[i] for offer in offers) >= need[i] for i in (0, 1))


@given(st.lists(st.tuples(st.integers(0, 50), SIZES), max_size=8), st.tuples(*[st.integers(1, 12)] * 2))
def test_no_other_set_is_cheaper(slots, need):
    offers, is_enough = [Offer(str(n), *slot) for n, slot in enumerate(slots)], covering(need)
    sets = [each for n in range(len(offers)) for each in combinations(offers, n + 1) if is_enough(each)]
    chosen = cheapest(offers, is_enough)
    assert price(chosen) == min(map(price, sets), default=(0, 0))
    assert is_enough(chosen) == bool(sets)


def test_on_a_host_with_very_many_sizes_the_set_is_enough_and_has_none_to_spare():
    offers = [Offer(str(n), 1000 + n * 7 % 128, (1 + n % 5, 100 + n)) for n in range(128)]
    chosen = cheapest(offers, is_enough := covering((100, 5000)))
    assert is_enough(chosen)
    assert not any(is_enough(fewer) for fewer in combinations(chosen, len(chosen) - 1))


def test_the_gpu_that_is_freed_must_be_one_that_the_job_can_use():
    provide_functions_for(["countMatches("])

    def slot(name, gpu):
        devices = f"{{ GPUs_{gpu} }}" if gpu else "{}"
        return classad2.ClassAd(
            f"""[Name = "{name}@wn1"; MachineResources = "Cpus GPUs"; Cpus = 1; GPUs = {int(bool(gpu))};
            AvailableGPUs = {devices}; GPUs_old = [Capability = 6.0]; GPUs_new = [Capability = 9.0];
            Requirements = TARGET.RequestGPUs <= GPUs]"""
        )

    job = classad2.ClassAd(
        """[RequestGPUs = 1; RequireGPUs = Capability >= 8;
        Requirements = countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs]"""
    )
    slots = slot("slot1", None), slot("slot1_1", "old"), slot("slot1_2", "new")
    assert find_room(classad2, job, slots, {"slot1_1@wn1": 1, "slot1_2@wn1": 9}).slots == ["slot1_2@wn1"]
