"""What a new campaign keeps of the one before."""

from rsistore.campaign.planning.planner import placement_of
from rsistore.experiment.results import CarriedOver
from rsistore.records.plans import Plan


def carried_over(before: Plan, after: Plan, *, holdout_spent: bool) -> CarriedOver:
    old, new = placement_of(before), placement_of(after)
    moved = [task for task in old.keys() & new.keys() if old[task] != new[task]]
    spent = sum(holdout_spent and old[task] == "holdout" for task in moved)
    return CarriedOver(
        stayed=len(old.keys() & new.keys()) - len(moved),
        spent=spent,
        moved=len(moved) - spent,
        added=len(new.keys() - old.keys()),
        removed=len(old.keys() - new.keys()),
    )
