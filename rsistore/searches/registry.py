"""Searches by the protocol that a plan pins."""

from rsistore.records.plans import Plan
from rsistore.searches import banking, bounded, frontier, noise_band, repeats
from rsistore.searches.base import Search

_SEARCHES = {
    "banked": banking.SEARCH,
    "bounded": bounded.SEARCH,
    "frontier": frontier.SEARCH,
    "kelly": banking.WHEN_SHORT_OF_TRIALS,
    "noise-band": noise_band.SEARCH,
    "self-judged": repeats.SELF_JUDGED,
    "three-repeat": repeats.THREE_REPEAT,
}


def search_of(plan: Plan) -> Search:
    return _SEARCHES.get(plan.protocol, Search())
