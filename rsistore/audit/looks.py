"""Looks at a holdout that another history took, before a merge set it aside."""

from rsistore.ledger.reader import read_entry
from rsistore.records.events import Merged
from rsistore.records.plans import HOLDOUT, Plan
from rsistore.records.trials import Question
from rsistore.rules.state import Campaign, State, ordinal
from rsistore.store.objects import Store

OTHER_LOOK = "a history that a merge set aside opened holdout tasks too, so this was not their only look"


def has_other_look(state: State, store: Store, campaign: Campaign) -> bool:
    """A task's count of looks cannot tell, since a later campaign that reuses it raises that too."""
    if not campaign.holdout_consumed:
        return False
    opened: set[str] = set()
    for seq in set(state.merged.below()):
        event = read_entry(store, state.entries.get(ordinal(seq)) or "").event
        assert isinstance(event, Merged)
        for question in (store.get(asked, Question) for asked in event.questions):
            if question.stage == HOLDOUT:
                opened |= store.get(question.plan, Plan).fingerprints("holdout")
    return bool(opened and opened & store.get(campaign.plan, Plan).fingerprints("holdout"))
