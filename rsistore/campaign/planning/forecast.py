"""What a plan will cost and what it can show, before anything is spent on it."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, variance
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from rsistore.campaign.planning.drafting import next_draft, task_histories
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.planner import LivePlan, policy_of
from rsistore.campaign.planning.scoring import TaskExample, examples_of, open_under, scoring_warnings
from rsistore.config.unused import unused_settings
from rsistore.errors import Refused
from rsistore.experiment import budget
from rsistore.experiment.handle import Experiment
from rsistore.experiment.results import CostEstimate, Limits, SplitCounts
from rsistore.gates import power
from rsistore.gates.base import Case, Gate
from rsistore.gates.registry import DEFAULT_POLICY, gate_of
from rsistore.gates.sweep import Sweep
from rsistore.ledger.reader import History
from rsistore.queries.wording import count
from rsistore.records.base import ONE
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, Plan
from rsistore.records.settings import SPLITS
from rsistore.records.snapshots import Commit
from rsistore.rules import protocol
from rsistore.rules.state import Spent
from rsistore.store.objects import PACK
from rsistore.store.secrets import is_credential

if TYPE_CHECKING:
    from rsistore.gates.forecasting.scenarios import Scenario

FEW_TASKS = 20
_MOST_DRAWS = 10


class BudgetForecast(Struct, frozen=True):
    """What a comparison can show when the budget ends it early. `gain` is null if none could be kept."""

    pairs: int
    gain: float | None  # the smallest that is kept four times in five
    half_width: float  # of the lift's interval


class Forecast(Struct, frozen=True):
    """`detectable_gain` is the smallest that both the gate and the holdout find four times in five.

    A gain is null where none can be found. `gate_gain` is also null for a gate other than the paired test.
    """

    policy: str
    suites: dict[str, SplitCounts]
    comparison: CostEstimate  # at most
    holdout: CostEstimate
    left: Limits
    measured_trials: int
    baseline_score: float | None  # on train
    baseline_tasks: int  # how many tasks that score rests on
    gate_gain: float | None
    holdout_gain: float | None
    detectable_gain: float | None
    warnings: list[str]
    trials_for_comparisons: int | None = None  # what the budget leaves after the holdout
    policies: list[power.PolicyForecast] = []
    examples: dict[str, TaskExample] = {}  # by suite
    within_budget: BudgetForecast | None = None  # null if the budget pays for a whole comparison


def forecast(experiment: Experiment) -> Forecast:
    if not (experiment.folder / PACK).is_file():
        return _with_policies(experiment, None, next_draft(experiment, None))
    with experiment.reading() as history:
        campaign = history.state.summary.campaign
        if campaign and not campaign.holdout_decision:
            try:
                return _with_policies(experiment, history, check_live_plan(experiment, history))
            except Refused as changed:
                experiment.observer.warn(f"{changed.message}; this is the forecast for `rsis start --new`")
        return _with_policies(experiment, history, next_draft(experiment, history, new=campaign is not None))


def _with_policies(experiment: Experiment, history: History | None, draft: LivePlan) -> Forecast:
    from rsistore.gates.forecasting.policies import compare_policies

    result = forecast_of(experiment, history, draft)
    policy = policy_of(draft.config, draft.plan.protocol)
    return replace(result, policies=compare_policies(policy, _scenario(draft.plan, result)))


def split_counts(plan: Plan) -> dict[str, SplitCounts]:
    return {
        name: SplitCounts(*(len(suite.tasks(split)) for split in SPLITS))
        for name, suite in plan.suites.items()
    }


def forecast_of(experiment: Experiment, history: History | None, draft: LivePlan) -> Forecast:
    plan, terms = draft.plan, budget.terms_of(draft.config)
    spent = history.state.summary.spent if history else Spent()
    rewards = _train_rewards(history, plan) if history else {}
    repeated = [variance(scores) for scores in rewards.values() if len(scores) > 1]
    noise = (
        0
        if plan.harness.deterministic
        else fmean(repeated)
        if len(repeated) >= 10
        else power.TYPICAL_VARIANCE
    )
    repeats = 1 if plan.harness.deterministic else plan.holdout.repeats
    gate = gate_of(plan.stages[JUDGE].gate)
    case = Case("", plan.tasks(*plan.stages[JUDGE].splits), deterministic=plan.harness.deterministic)
    gate_gain, can_keep = gate.detectable_gain(noise, case), gate.can_keep()
    if can_keep and gate_gain is None:
        can_keep = None  # there may be too few tasks, which the simulation will show
    sealed = [len({task.unit for task in suite.holdout}) for suite in plan.suites.values()]
    holdout_gain = power.holdout_gain(max(sealed), repeats, noise)
    # The default policy screens only where that saves trials.
    stages = {JUDGE} if plan.protocol == DEFAULT_POLICY else plan.stages.keys() - {RUN, HOLDOUT}
    comparison = sum(budget.most_trials(plan, stage) for stage in stages)
    campaign = history and history.state.summary.campaign
    is_next = campaign and plan.baseline is None
    shown = draft
    if history and campaign and is_next and not campaign.holdout_decision:
        shown = open_under(history.store.get(campaign.plan, Plan), draft)
    left = budget.left_of(terms.budget, Spent() if is_next else spent)
    affordable, holdout = _affordable(left, spent, experiment.jobs), budget.most_trials(plan, HOLDOUT)
    result = Forecast(
        policy=plan.protocol,
        suites=split_counts(plan),
        comparison=budget.cost_of(comparison, spent, experiment.jobs),
        holdout=budget.cost_of(holdout, spent, experiment.jobs),
        left=left,
        measured_trials=spent.trials,
        baseline_score=fmean(map(fmean, rewards.values())) if rewards else None,
        baseline_tasks=len(rewards),
        gate_gain=gate_gain,
        holdout_gain=holdout_gain,
        detectable_gain=None
        if can_keep is False or holdout_gain is None
        else max(gate_gain or 0, holdout_gain),
        warnings=list(scoring_warnings(shown)),
        examples=examples_of(shown),
        trials_for_comparisons=None if affordable is None else max(affordable - holdout, 0),
    )
    result = replace(result, within_budget=_within_budget(gate, case, noise, result))
    result.warnings.extend(unused_settings(draft.config))
    result.warnings.extend(draft.workspaces.warnings(plan, draft.tasks))
    result.warnings.extend(_warnings(plan, result))
    if can_keep is False:
        result.warnings.append("no KEEP is possible with these gate settings: raise `gate.cap`")
    elif (_is_tight(result) or can_keep is None) and (cause := _why_no_keep(draft, result)):
        result.warnings.append(f"no KEEP is possible {cause}")
    try:
        protocol.check_sealable(
            plan, task_histories(experiment, history, plan.fingerprints("holdout")).values()
        )
    except Refused as refused:
        if not (campaign and campaign.holdout_consumed and not is_next):
            result.warnings.append(f"{refused.message}; {refused.hint}")
    return result


def _within_budget(gate: Gate, case: Case, noise: float, result: Forecast) -> BudgetForecast | None:
    trials = result.trials_for_comparisons
    if trials is None or not 2 <= trials < result.comparison.trials or not (cut := gate.within(trials // 2)):
        return None
    half_width = power.interval_half_width(trials // 2, noise or power.TYPICAL_VARIANCE)
    # A deterministic harness is judged on its last task, which such a budget does not reach.
    gain = None if case.deterministic else cut.detectable_gain(noise)
    return BudgetForecast(trials // 2, gain, round(half_width, 3))


def budget_text(within: BudgetForecast) -> str:
    kept = f"can keep a gain of {within.gain:+.2f} and " if within.gain else ""
    return f"{count(within.pairs, 'pair')}, which {kept}give the lift to about ±{within.half_width:.2f}"


def _affordable(left: Limits, spent: Spent, jobs: int) -> int | None:
    """The trials that fit the tightest limit whose cost is known."""
    many = budget.cost_of(10**15, spent, jobs)
    shares = [has / need for need, has in budget.shortfalls(many, left).values()]
    return int(many.trials * min(shares) + 1e-6) if shares else None


def _scenario(plan: Plan, result: Forecast, *, budgeted: bool = True) -> "Scenario":
    from rsistore.gates.forecasting.scenarios import Scenario

    train, validation = len(plan.tasks("train")), len(plan.tasks("validation"))
    # A pilot of a few trials says too little of the baseline.
    baseline = result.baseline_score if result.baseline_tasks >= min(train, FEW_TASKS) else None
    trials = result.trials_for_comparisons if budgeted else None
    return Scenario(train, validation, trials, plan.harness.deterministic, baseline)


def _is_tight(result: Forecast) -> bool:
    """Otherwise the paired test has the room and the trials for a KEEP, and needs no simulation."""
    trials = result.trials_for_comparisons
    return (result.baseline_score or 0) > 0.9 or (trials is not None and trials < result.comparison.trials)


def _why_no_keep(draft: LivePlan, result: Forecast) -> str | None:
    from rsistore.gates.forecasting.policies import keep_is_possible

    policy, scenario = policy_of(draft.config, draft.plan.protocol), _scenario(draft.plan, result)
    if not scenario.suits(policy) or keep_is_possible(policy, scenario):
        return None
    if keep_is_possible(policy, _scenario(draft.plan, result, budgeted=False)):
        return f"in the {scenario.trials:,} trials that the budget leaves after the holdout"
    baseline = scenario.baseline
    score = "" if baseline is None else f" if the baseline scores {baseline:.2f}, as on train"
    return f"on these tasks{score}: the {policy.name} policy would discard even a perfect candidate"


def total_cost(result: Forecast) -> CostEstimate:
    """Of one comparison and the holdout."""
    first, second = result.comparison, result.holdout
    return CostEstimate(
        first.trials + second.trials,
        None if first.usd is None else first.usd + (second.usd or 0),
        None if first.tokens is None else first.tokens + (second.tokens or 0),
        None if first.seconds is None else first.seconds + (second.seconds or 0),
    )


def _train_rewards(history: History, plan: Plan) -> dict[str, list[float]]:
    """The baseline's rewards by train task, from its latest `rsis run` or pilot."""
    state = history.state
    if not (baseline := plan.baseline or state.summary.head):
        return {}
    tree, number = history.store.get(baseline, Commit).tree, state.summary.campaign_number
    rewards = defaultdict(list)
    for question_id in reversed([*state.questions_of(max(number - 1, 0)), *state.questions_of(number)]):
        asked = history.asked(question_id)
        if asked.question.stage == RUN and asked.question.arms[0].tree == tree:
            # In a pilot's order and up to the first gap, since tasks that a filter picked are no fair sample.
            for slot in Sweep(_MOST_DRAWS, limit=_MOST_DRAWS * len(asked.tasks)).slots(asked.case):
                if not (filled := asked.filled(slot)):
                    break
                if not filled[1].goal:
                    rewards[slot.task].append((filled[1].reward or 0) / ONE)
            if rewards:
                break
    return rewards


def _warnings(plan: Plan, result: Forecast) -> Iterator[str]:
    if (validation := len(plan.fingerprints("validation"))) < FEW_TASKS:
        yield f"only {validation} validation tasks: a KEEP will say little about other tasks"
    for name, counts in result.suites.items():
        sealed = plan.suites[name].holdout
        if any(task.group for task in sealed) and (groups := len({task.unit for task in sealed})) < FEW_TASKS:
            yield f"only {groups} groups in the holdout of {name}, and each counts once: little can be shown"
        elif counts.holdout < FEW_TASKS and plan.has_holdout:
            yield f"only {counts.holdout} holdout tasks in {name}: little or nothing can be shown on so few"
    if (score := result.baseline_score) is not None and 1 - score < min(result.detectable_gain or 1, 0.25):
        yield f"the baseline already scores {score:.2f} on train: too little room to show a gain"
    if keys := [name for name in plan.harness.env if is_credential(name)]:
        yield f"calls made with {', '.join(keys)} bypass the meter, so no budget holds them"
    if plan.model and not result.measured_trials:
        yield "the cost of a trial is not measured yet: run `rsis plan --pilot 10`"
    if plan.holdout.reuse:
        yield "the holdout may reuse spent tasks, so no report will call it sealed"
    for key, (need, has) in budget.shortfalls(total_cost(result), result.left).items():
        need_text, left_text = budget.amount(key, need), budget.amount(key, has)
        yield f"one comparison and the holdout can take {need_text}, and the budget has {left_text} left"
