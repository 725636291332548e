"""What an attribution can cost, worked out before any of its trials."""

from rsistore.campaign.holdout.hybrids import Modules, most_hybrids
from rsistore.experiment import budget
from rsistore.gates.base import Case
from rsistore.queries.wording import count, dollars
from rsistore.records.plans import HOLDOUT, Plan
from rsistore.rules.analyses import HYBRID_CHECK
from rsistore.rules.state import Spent


def attribution_forecast(plan: Plan, modules: Modules, spent: Spent) -> str:
    """The least is an arm for each module, and the most an arm for each pair of them too."""
    arm, hybrids = budget.most_trials(plan, HOLDOUT, 1), most_hybrids(modules)
    on_train = (1 + hybrids) * HYBRID_CHECK.most_trials(Case("", plan.tasks("train"), 1))  # the candidate too
    usd = budget.cost_of(on_train + hybrids * arm, spent, 1).usd
    return (
        f"the attribution of {count(len(modules), 'module')} takes up to {count(on_train, 'train trial')}"
        f" now, and can add from {len(modules) * arm:,} to {count(hybrids * arm, 'trial')} to the holdout"
        + (f", for up to about {dollars(usd)} in all" if usd else "")
        + ("; fewer, larger modules cost less" if len(modules) > 2 else "")
    )
