"""What a new campaign keeps of the one before."""

from msgspec.structs import replace

from rsistore.campaign.planning.planner import placement_of
from rsistore.experiment.results import CarriedOver
from rsistore.records.plans import Plan


def carried_over(before: Plan, after: Plan, *, holdout_spent: bool) -> CarriedOver | None:
    """Seeds are left out, since each campaign has its own."""
    old, new = (
        placement_of(replace(plan, suites={name: one for name, one in plan.suites.items() if not one.seeds}))
        for plan in (before, after)
    )
    if not (old or new):
        return None
    moved = [task for task in old.keys() & new.keys() if old[task] != new[task]]
    spent = sum(holdout_spent and old[task] == "holdout" for task in moved)
    return CarriedOver(
        stayed=len(old.keys() & new.keys()) - len(moved),
        spent=spent,
        moved=len(moved) - spent,
        added=len(new.keys() - old.keys()),
        removed=len(old.keys() - new.keys()),
    )
