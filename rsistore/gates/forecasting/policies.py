"""What each policy would do on a task set of this size, by simulation with the real gates.

The tasks are typical ones, not the user's, so these are forecasts and not guarantees.
"""

from statistics import fmean

import numpy as np

from rsistore.gates.base import Policy
from rsistore.gates.forecasting.scenarios import ROUNDS, Scenario, SimulatedCampaign, SimulatedRound
from rsistore.gates.power import PolicyForecast
from rsistore.gates.registry import gate_of, policies
from rsistore.records.plans import JUDGE

# Effort is counted in slots read, not seconds, so that a forecast is the same on every machine.
_SLOTS, _FEWEST_CAMPAIGNS, _MOST_CAMPAIGNS = 8_000, 3, 10
_MORE_FOR_CHOSEN = 2


def compare_policies(chosen: Policy, scenario: Scenario) -> list[PolicyForecast]:
    """The chosen policy with its settings, then the others with their defaults.

    A policy is left out if it reads more than scores, or needs a split that has no tasks.
    """
    others = [kind() for name, kind in policies().items() if name != chosen.name and kind.reads_only_scores]
    return [_forecast(one, one is chosen, scenario) for one in (chosen, *others) if scenario.suits(one)]


def keep_is_possible(policy: Policy, scenario: Scenario) -> bool:
    """Whether it ever keeps a candidate that passes every task, within the budget."""
    campaigns = (SimulatedCampaign(policy, scenario, scenario.lowest(seed), seed) for seed in range(ROUNDS))
    return any(campaign.round(np.ones(len(scenario.tasks))).kept for campaign in campaigns)


def _forecast(policy: Policy, chosen: bool, scenario: Scenario) -> PolicyForecast:
    useless, useful = list[SimulatedRound](), list[SimulatedRound]()
    share = _MORE_FOR_CHOSEN if chosen else 1
    effort = share * _SLOTS
    for seed in range(share * _MOST_CAMPAIGNS):
        world = scenario.world(seed)
        campaign = SimulatedCampaign(policy, scenario, world.incumbent, seed)
        for bad, good in zip(world.useless, world.useful, strict=True):
            # Most of a campaign's edits are useless, so only those make its history.
            useful.append(campaign.round(good, forget=True))
            useless.append(campaign.round(bad))
        effort -= campaign.simulation.slots_read
        if seed + 1 >= _FEWEST_CAMPAIGNS and effort <= 0:
            break
    (false_keep_rate, useless_trials), (power, useful_trials) = (
        map(fmean, zip(*rounds, strict=True)) for rounds in (useless, useful)
    )
    bound, budget = gate_of(policy.stages()[JUDGE].gate).false_keep_bound(), scenario.trials
    return PolicyForecast(
        policy.name,
        chosen,
        bound,
        # Among so few edits the count can pass the bound by chance, which the rate cannot.
        min(round(false_keep_rate, 3), bound or 1),
        round(power, 3),
        round(useless_trials),
        round(useful_trials),
        None if budget is None else int(max(budget - campaign.start_trials, 0) / max(useless_trials, 1)),
        power > 0 or keep_is_possible(policy, scenario),
        len(useful),
    )
