"""Searches by the protocol that a plan pins."""

from rsistore.records.plans import Plan
from rsistore.searches.banking import bank
from rsistore.searches.base import Search, climb

_SEARCHES: dict[str, Search] = {
    "banked": bank,
}


def search_of(plan: Plan) -> Search:
    return _SEARCHES.get(plan.protocol, climb)
