"""A campaign's limits, what it has spent, and what more trials would cost."""

from decimal import Decimal

from msgspec.structs import asdict, replace

from rsistore.config.keys import CONFIG_FILE, Config, pinned_model
from rsistore.errors import BadInput
from rsistore.experiment.results import CostEstimate, Limits, Spending
from rsistore.records.base import DOLLAR
from rsistore.records.plans import Plan
from rsistore.records.settings import Budget, ModelSettings, Terms
from rsistore.rules.state import Campaign, Spent
from rsistore.version import __version__

HOUR_MS = 3_600_000
DEFAULT_USD = Decimal(30)


def models_of(config: Config) -> list[ModelSettings]:
    """Every model that the budget pays for."""
    choices = [suite.verifier.model for suite in config.suites.values()]
    choices.append(config.proposer.model if config.proposer else None)
    if not (any(choices) or config.model):
        return []
    from rsistore.trials.models import model_named

    own = config.model.pinned() if config.model else None
    named = (model_named(pinned_model(choice), own) for choice in choices if choice)
    roles = (model.pinned() for model in config.models.values())
    return [model for model in (own, *roles, *named) if model]


def terms_of(config: Config) -> Terms:
    return Terms(budget_of(config), __version__, config.proposer.pinned() if config.proposer else None)


def budget_of(config: Config) -> Budget:
    budget, models = config.budget.pin_as(Budget), models_of(config)
    unpriced = []
    if models:
        from rsistore.gateway.prices import price_of

        unpriced = [model.name for model in models if price_of(model) is None]
    if budget.usd and (unpriced or not models):
        cause = (
            f"{unpriced[0]} has no known price" if unpriced else "no `[model]` is set, so no call is metered"
        )
        hint = (
            "give the model `usd_per_million = { input = …, output = … }`, or limit trials or hours instead"
        )
        raise BadInput("config", f"{CONFIG_FILE}: `budget.usd` cannot be held: {cause}", hint)
    if budget.tokens and not models:
        message = f"{CONFIG_FILE}: `budget.tokens` cannot be held: no `[model]` is set, so no call is metered"
        raise BadInput("config", message, "set one, or limit trials or hours instead")
    if len(unpriced) < len(models) and not budget.usd:  # a free harness must not uncap a paid proposer
        budget = replace(budget, usd=DEFAULT_USD)
    return budget


def budget_in_force(config: Config, campaign: Campaign | None) -> Budget:
    """A lower limit in rsis.toml holds at once. A higher one needs `amend`."""
    live = budget_of(config)
    return tighter(campaign.terms.budget, live) if campaign else live


def tighter(first: Budget, second: Budget) -> Budget:
    pairs = {name: (limit, getattr(second, name)) for name, limit in asdict(first).items()}
    return Budget(**{name: min(filter(None, both), default=None) for name, both in pairs.items()})


def most_trials(plan: Plan, stage_name: str, arms: int = 2) -> int:
    from rsistore.gates.base import Case
    from rsistore.gates.registry import gate_of

    stage = plan.stages[stage_name]
    return gate_of(stage.gate).most_trials(
        Case("", plan.tasks(*stage.splits), arms, plan.harness.deterministic)
    )


def cost_of(trials: int, spent: Spent, jobs: int) -> CostEstimate:
    """What these trials would cost, going by the trials so far."""
    if not spent.trials:
        return CostEstimate(trials, None, None, None)
    seconds = round(spent.trial_ms / 1000 * trials / spent.trials / jobs, 1)
    if not spent.metered_tokens:
        return CostEstimate(trials, None, None, seconds)
    share = trials / spent.metered_trials
    usd = spent.metered_nano_usd * share / DOLLAR
    return CostEstimate(
        trials, usd if usd or not spent.unpriced_calls else None, round(spent.metered_tokens * share), seconds
    )


def spending(spent: Spent, *, metered: bool) -> Spending:
    """Without a model in rsis.toml, rsistore cannot know what a harness spends."""
    metered |= spent.calls > 0
    return Spending(
        spent.nano_usd / DOLLAR if metered and not spent.unpriced_calls else None,
        spent.tokens if metered else None,
        spent.trials,
        spent.elapsed_ms / HOUR_MS,
        spent.unsettled_calls,
    )


def left_of(budget: Budget, spent: Spent) -> Limits:
    return Limits(
        max(float(budget.usd) - spent.nano_usd / DOLLAR, 0) if budget.usd else None,
        max(budget.tokens - spent.tokens, 0) if budget.tokens else None,
        max(budget.trials - spent.trials, 0) if budget.trials else None,
        max(float(budget.hours) - spent.elapsed_ms / HOUR_MS, 0) if budget.hours else None,
    )


def shortfalls(cost: CostEstimate, left: Limits) -> dict[str, tuple[float, float]]:
    """By key of the budget: what is needed and what is left, where that is too little."""
    hours = None if cost.seconds is None else cost.seconds / 3600
    needs = {"trials": cost.trials, "usd": cost.usd, "tokens": cost.tokens, "hours": hours}
    pairs = {key: (need, getattr(left, key)) for key, need in needs.items()}
    return {key: (need, has) for key, (need, has) in pairs.items() if need and has is not None and need > has}


def amount(key: str, value: float) -> str:
    if key == "usd":
        return f"${value:,.2f}" if value >= 0.1 or not value else f"${Decimal(f'{value:.2g}'):f}"
    return f"{value:.3g} hours" if key == "hours" else f"{value:,.0f} {key}"
