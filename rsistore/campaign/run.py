"""Scores on train, for debugging a harness and for proposers to learn from. They decide nothing."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

from rsistore.campaign.execution.driver import swept
from rsistore.campaign.execution.session import Session
from rsistore.campaign.planning.drafting import next_draft
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.other_holdouts import check_unsealed
from rsistore.campaign.planning.planner import LivePlan
from rsistore.errors import BadInput, Refused
from rsistore.experiment import results
from rsistore.experiment.handle import Experiment
from rsistore.experiment.work_folder import uncommitted
from rsistore.gates.sweep import Sweep
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve_commit
from rsistore.queries.trials import trial_row
from rsistore.records.plans import RUN, suite_of
from rsistore.records.settings import Goal
from rsistore.records.trials import Slot
from rsistore.rules.questions import AskedQuestion


def run(
    experiment: Experiment, rev: str = "HEAD", *, repeats: int = 1, fresh: bool = False
) -> results.RunResult:
    """Finished trials are reused, unless `fresh` asks for further draws."""
    with _train_session(experiment) as session:
        commit = resolve_commit(session.ledger, rev)
        if rev == "HEAD" and uncommitted(experiment, session.ledger):
            experiment.observer.warn("the work folder has uncommitted changes; this runs HEAD, without them")
        asked = session.ask(RUN, [commit])
        sweep = Sweep(repeats, _passes_made(asked) if fresh else 0)
        rows = [
            trial_row(session.ledger.store, *filled) for filled in swept(session, asked, sweep, fresh=fresh)
        ]
        by_suite = defaultdict(list)
        for row in rows:
            by_suite[suite_of(row.task)].append(row)
        suites = {name: _score(own, session.plan.suites[name].goal or None) for name, own in by_suite.items()}
        return results.RunResult(commit, suites, rows, session.ran)


def _score(rows: list[results.TrialRow], goal: Goal | None) -> results.SuiteScore:
    if not goal:
        return results.SuiteScore(fmean(row.reward or 0 for row in rows), len(rows))
    values = [row.value for row in rows if row.value is not None]
    return results.SuiteScore(fmean(values or [0]), len(rows), goal, len(rows) - len(values))


def pilot(experiment: Experiment, trials: int) -> None:
    """Run some train trials of the baseline, so that the forecast knows their price and time."""
    with _train_session(experiment) as session:
        asked = session.ask(RUN, [session.plan.baseline or resolve_commit(session.ledger, "HEAD")])
        swept(session, asked, Sweep(-(-trials // len(asked.tasks)), limit=trials), fresh=True)


@contextmanager
def _train_session(experiment: Experiment) -> Iterator[Session]:
    experiment.config()
    with experiment.writing(lengthy=True) as ledger:
        started = ledger.state.summary.campaign
        live = _pinned_plan(experiment, ledger) if started else next_draft(experiment, ledger)
        if not started:
            check_unsealed(experiment, live.config, live.plan, "train")
        if not live.plan.tasks("train"):
            raise BadInput(
                "tasks", "no task is in the train split", "add tasks, or give it a share in `split`"
            )
        with Session(experiment, ledger, live) as session:
            yield session


def _pinned_plan(experiment: Experiment, history: History) -> LivePlan:
    """A campaign's receipts all have its own verifier, so a changed one is tried with `regrade`."""
    try:
        return check_live_plan(experiment, history)
    except Refused as refusal:
        refusal.hint += (
            "; if only a verifier or targets changed, `rsis regrade` shows the new scores now, and the new"
            " campaign's `run` grades the stored outputs"
        )
        raise


def _passes_made(asked: AskedQuestion) -> int:
    def is_unfinished(draw: int) -> bool:
        states = (asked.slot_state(Slot(0, draw, task)) for task in asked.tasks)
        return not all(state and state.filled for state in states)

    return bisect_left(range(2**31), True, key=is_unfinished)
