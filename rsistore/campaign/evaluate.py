"""`rsis eval`: each harness with each model, on train or validation. It decides nothing."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from rsistore.campaign.execution.driver import swept
from rsistore.campaign.execution.session import Session
from rsistore.campaign.planning.drafting import next_draft
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.other_holdouts import check_unsealed
from rsistore.campaign.planning.planner import LivePlan
from rsistore.config.keys import Config, ModelConfig
from rsistore.errors import BadInput, Stopped
from rsistore.experiment import budget
from rsistore.experiment.handle import Experiment
from rsistore.experiment.work_folder import uncommitted
from rsistore.gates.sweep import Sweep
from rsistore.gateway.prices import price_of
from rsistore.ledger.revisions import resolve_commit
from rsistore.ledger.writer import Ledger
from rsistore.queries.scores.evaluations import Evaluation, evaluation_of
from rsistore.queries.wording import count
from rsistore.records.base import short
from rsistore.records.settings import Split
from rsistore.records.trials import EVAL
from rsistore.rules.evaluations import evaluating
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import ordinal


def evaluate(
    experiment: Experiment,
    revs: Sequence[str] = (),
    models: Sequence[str] = (),
    split: Split = "validation",
    repeats: int = 1,
) -> Evaluation:
    """The arms are each harness with the first model, then each with the next. Finished trials are reused."""
    experiment.config()
    with experiment.writing(lengthy=True) as ledger:
        commits = list(dict.fromkeys(resolve_commit(ledger, rev) for rev in revs or ["HEAD"]))
        if not revs and uncommitted(experiment, ledger):
            experiment.observer.warn("the work folder has uncommitted changes; this runs HEAD, without them")
        live = _live_plan(experiment, ledger, split)
        names: Sequence[str | None] = list(dict.fromkeys(name.strip() for name in models))
        plans = [_with_model(experiment, live, name, split) for name in names or [None]]
        for plan in plans[1:]:  # a mistake in the last model is found before the first is paid for
            with Session(experiment, ledger, plan) as session:
                session.check_ready()
        asked: list[AskedQuestion] = []
        try:
            for plan in plans:
                with Session(experiment, ledger, plan) as session:
                    for commit in commits:
                        asked.append(session.ask(EVAL, [commit]))
                        _measure(session, asked[-1], repeats)
        except Stopped as stopped:
            stopped.partial = _table(asked, commits, repeats) if asked else None
            raise
        return _table(asked, commits, repeats)


def _table(asked: Sequence[AskedQuestion], commits: Sequence[str], repeats: int) -> Evaluation:
    """Commits with the same files share a question, so each arm takes the commit that was named."""
    arms = evaluation_of(asked, repeats).arms
    return Evaluation([replace(arm, commit=commits[n % len(commits)]) for n, arm in enumerate(arms)])


def _measure(session: Session, asked: AskedQuestion, repeats: int) -> None:
    receipts = [receipt for _, receipt in swept(session, asked, Sweep(repeats))]
    if failed := sum(
        receipt.ending != "exited" or bool(receipt.goal and not receipt.metric) for receipt in receipts
    ):
        arm = short(asked.question.arms[0].commit) + (f" with {m.name}" if (m := asked.plan.model) else "")
        session.experiment.observer.warn(f"{arm} failed in {failed:,} of {count(len(receipts), 'trial')}")


def _live_plan(experiment: Experiment, ledger: Ledger, split: Split) -> LivePlan:
    if ledger.state.summary.campaign:
        live = check_live_plan(experiment, ledger)
    else:
        # A plan with a baseline stores its validation tasks. The first commit is the same each time.
        live = next_draft(experiment, ledger, ledger.state.commit_order.get(ordinal(0)))
        check_unsealed(experiment, live.config, live.plan, split)
    if not live.plan.tasks(split):
        hint = "choose the other `--split`, or give this one a share in `split`"
        raise BadInput("tasks", f"no task is in the {split} split", hint)
    return live


def _with_model(experiment: Experiment, live: LivePlan, name: str | None, split: Split) -> LivePlan:
    config = live.config
    if name is None or (config.model and name == config.model.name):
        return dataclasses.replace(live, plan=evaluating(live.plan, live.plan.model, split))
    model = _model_named(name, config)
    budget.budget_of(changed := replace(config, model=model))  # it refuses a limit that cannot be held
    if not price_of(model.pinned()):
        experiment.observer.warn(f"{name} has no known price, so no limit in dollars holds its calls")
    plan = evaluating(live.plan, model.pinned(), split)
    return dataclasses.replace(live, plan=plan, config=config if config.model else changed)


def _model_named(name: str, config: Config) -> ModelConfig:
    """It has the limits of `[model]`, and its address and key too if the provider is the same."""
    if not name:
        raise BadInput("usage", "`--model` needs a name", "such as anthropic/claude-haiku-4-5")
    if not (own := config.model):
        return ModelConfig(name)
    model = replace(own, name=name, usd_per_million=None)
    is_same_provider = "/" in name and name.partition("/")[0] == own.name.partition("/")[0]
    return model if is_same_provider else replace(model, api_base=None, api_key_env=None)
