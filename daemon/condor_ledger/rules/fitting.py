"""Choosing the slots of one host that together make room at the least cost.

The caller says whether a set of slots is enough, and more slots are taken never to be worse. The search
tries the cheapest first, and of slots of one size it only ever takes the cheapest. On a host with very many
sizes it stops early with the best set so far, which is still enough and has no slot to spare.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

_MOST_TRIES = 1000


class Offer(NamedTuple):
    name: str
    cost: float
    size: Hashable  # slots of equal size can stand in for one another


def price(offers: Sequence[Offer]) -> tuple[float, int]:
    return sum(offer.cost for offer in offers), len(offers)


def cheapest(offers: Iterable[Offer], is_enough: Callable[[Sequence[Offer]], bool]) -> list[Offer]:
    """At least one slot, the cheapest first; or none if all of them together are too little."""
    ranked = sorted(offers, key=lambda offer: offer.cost)
    if not ranked or not is_enough(ranked):
        return []
    best, tries = ranked, 0
    branches: list[tuple[list[Offer], list[Offer]]] = [([], ranked)]  # those taken, and those left
    while branches and tries < _MOST_TRIES:
        taken, left = branches.pop()
        if not left or price(more := [*taken, left[0]]) >= price(best):
            continue
        tries += 1
        others = [offer for offer in left if offer.size != left[0].size]
        if others and is_enough([*taken, *others]):
            branches.append((taken, others))
        if is_enough(more):
            best = more
        else:
            branches.append((more, left[1:]))
    for spare in reversed(best):
        if (fewer := [offer for offer in best if offer is not spare]) and is_enough(fewer):
            best = fewer
    return best
