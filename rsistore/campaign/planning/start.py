"""Pinning a plan, and changing what may change under it."""

import math

from rsistore.campaign.planning.agent import home_warnings
from rsistore.campaign.planning.carry_over import carried_over
from rsistore.campaign.planning.drafting import next_draft, task_histories
from rsistore.campaign.planning.drift import changed_keys, check_live_plan
from rsistore.campaign.planning.forecast import Forecast, budget_text, forecast_of, total_cost
from rsistore.campaign.planning.other_holdouts import announce_seal
from rsistore.campaign.planning.seal import enrol
from rsistore.config.keys import CONFIG_FILE
from rsistore.config.unused import unused_settings
from rsistore.errors import BadInput, Refused
from rsistore.experiment import budget, results
from rsistore.experiment.handle import Experiment
from rsistore.experiment.work_folder import uncommitted
from rsistore.ledger.revisions import resolve_commit
from rsistore.ledger.writer import Ledger
from rsistore.records import events
from rsistore.records.base import DOLLAR, encode, short
from rsistore.records.plans import HOLDOUT, RUN, Plan
from rsistore.records.settings import Terms
from rsistore.records.snapshots import Commit
from rsistore.rules import protocol
from rsistore.rules.state import Spent

_SMALLEST_USEFUL_CAP = 15


def start(experiment: Experiment, *, new: bool = False, rev: str | None = None) -> results.StartResult:
    """Begin a campaign from `rev`: by default HEAD, or for a later campaign `selected`."""
    experiment.config()  # a mistake in rsis.toml is named before an empty store is
    with experiment.writing() as ledger:
        previous = ledger.state.summary.campaign
        if previous and not new:
            if previous.holdout_consumed:
                protocol.check_unconsumed(previous)
            message = f"campaign {previous.number} has already started, with plan {short(previous.plan)}"
            raise Refused(
                "started", message, "go on with `rsis judge`, or begin another with `rsis start --new`"
            )
        baseline = resolve_commit(ledger, rev or ("selected" if previous else "HEAD"))
        draft = next_draft(experiment, ledger, baseline, new=new)
        plan, terms = draft.plan, budget.terms_of(draft.config)
        protocol.check_sealable(
            plan, task_histories(experiment, ledger, plan.fingerprints("holdout")).values()
        )
        _check_splits(plan, new=new)
        forecast = forecast_of(experiment, ledger, draft)
        _check_affordable(
            plan, forecast, budget.left_of(terms.budget, Spent()) if previous else forecast.left
        )
        warnings = [text for text in forecast.warnings if not text.startswith("one comparison")]
        warnings += home_warnings(draft.config.harness)
        if within := forecast.within_budget:
            advice = f"with `[gate] cap = {within.pairs}`, the last of them would end in a verdict"
            warnings.append(f"after the holdout, the budget pays for {budget_text(within)}; {advice}")
        if not previous and not rev and uncommitted(experiment, ledger):
            warnings.append("the work folder has uncommitted changes; the baseline is HEAD, without them")
        if previous and not rev and not _is_head(ledger, baseline):
            warnings.append(
                "H0 is `selected`, and HEAD has other files; `rsis start --new HEAD` begins there"
            )
        if previous:
            warnings += _refill_warning(previous.number, terms, ledger.state.summary.spent)
        secrets = experiment.secrets(draft.config)
        secrets.guard(CONFIG_FILE)(encode(terms))
        plan_id = draft.store_plan(ledger.store, secrets)
        old = previous.last_kept if previous else None
        ledger.append(events.Started(events.SignOff("last_kept", old, baseline, plan_id, None), terms))
        enrol(experiment, ledger)
        warnings += announce_seal(experiment, draft.config, plan)
        number = ledger.state.summary.campaign_number
        carried = None
        if previous:
            before = ledger.store.get(previous.plan, Plan)
            carried = carried_over(before, plan, holdout_spent=bool(previous.holdout_consumed))
        return results.StartResult(
            number, plan_id, baseline, forecast.suites, forecast.holdout, warnings, carried
        )


def _is_head(ledger: Ledger, commit: str) -> bool:
    head = resolve_commit(ledger, "HEAD")
    return ledger.store.get(commit, Commit).tree == ledger.store.get(head, Commit).tree


def amend(experiment: Experiment, *, warns: bool = True) -> results.AmendResult:
    with experiment.writing() as ledger:
        campaign = protocol.started(ledger.state)
        config = check_live_plan(experiment, ledger).config
        terms = budget.terms_of(config)
        for warning in unused_settings(config) if warns else ():
            experiment.observer.warn(warning)
        experiment.secrets(config).guard(CONFIG_FILE)(encode(terms))
        return results.AmendResult(campaign.plan, _record_terms(ledger, campaign.terms, terms))


def _record_terms(ledger: Ledger, before: Terms, after: Terms) -> list[str]:
    changes = [
        *changed_keys("budget", before.budget, after.budget),
        *changed_keys("proposer", before.proposer, after.proposer),
    ]
    if before.version != after.version:
        changes.append(f"rsistore was {before.version}, and is now {after.version}")
    if changes:
        ledger.append(events.Amended(after))
    return changes


def _refill_warning(previous: int, terms: Terms, spent: Spent) -> list[str]:
    used = {
        "usd": spent.nano_usd / DOLLAR,
        "tokens": spent.tokens,
        "trials": spent.trials,
        "hours": spent.elapsed_ms / budget.HOUR_MS,
    }
    return [
        f"the budget starts again: this campaign may spend {budget.amount(key, float(limit))},"
        f" on top of the {budget.amount(key, amount)} that campaign {previous} spent"
        for key, amount in used.items()
        if amount and (limit := getattr(terms.budget, key))
    ]


def _check_splits(plan: Plan, *, new: bool) -> None:
    declines_holdout = all(suite.split.holdout == () for suite in plan.suites.values())
    if not (plan.tasks("holdout") or declines_holdout):
        if new:
            hint = 'add new tasks, or declare `[holdout] reuse = "reason"`'
            raise Refused("holdout_spent", "no unseen task is left to seal", hint)
        raise BadInput("tasks", "no task is in the holdout split", "add tasks, or give it a share in `split`")
    for name, stage in plan.stages.items():
        if name not in (RUN, HOLDOUT) and stage.splits and not plan.tasks(*stage.splits):
            message = f"no task is in the {stage.splits[0]} split"
            raise BadInput("tasks", message, "add tasks, or give it a share in `split`")


def _check_affordable(plan: Plan, forecast: Forecast, left: results.Limits) -> None:
    if (within := forecast.within_budget) and (within.gain or within.pairs >= _SMALLEST_USEFUL_CAP):
        return  # the gate can still keep a large gain, and gives an interval when the budget ends
    total = total_cost(forecast)
    if not (short_of := budget.shortfalls(total, left)):
        return
    key, (need, has) = max(short_of.items(), key=lambda item: item[1][0] / (item[1][1] or 1e-9))
    affordable = math.floor(total.trials * has / need)
    repeats = 1 if plan.harness.deterministic else plan.holdout.repeats
    cap = (affordable - forecast.holdout.trials // repeats) // 2
    hint = f"raise `budget.{key}` by {budget.amount(key, need - has)}"
    if cap >= _SMALLEST_USEFUL_CAP:
        hint += (
            f", or set `[gate] cap = {min(cap, forecast.comparison.trials // 2)}` and `[holdout] repeats = 1`"
        )
    message = (
        f"the budget cannot pay for one comparison and the holdout: they can take"
        f" {budget.amount(key, need)}, and `budget.{key}` leaves {budget.amount(key, has)}"
    )
    raise BadInput("budget", message, hint)
