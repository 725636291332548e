"""Scores on train, for debugging a harness and for proposers to learn from. They decide nothing."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from statistics import fmean

from rsistore.campaign.execution.driver import swept
from rsistore.campaign.execution.earlier_trials import EarlierTrials
from rsistore.campaign.execution.session import Session
from rsistore.campaign.planning.drafting import next_draft
from rsistore.campaign.planning.drift import check_live_plan
from rsistore.campaign.planning.other_holdouts import check_unsealed
from rsistore.campaign.planning.planner import LivePlan
from rsistore.campaign.task_selection import TaskSelection, selected_tasks
from rsistore.errors import BadInput, Refused
from rsistore.experiment import results
from rsistore.experiment.handle import Experiment
from rsistore.experiment.work_folder import uncommitted
from rsistore.gates.sweep import PartialSweep, Sweep
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve_commit
from rsistore.queries.trials import trial_row
from rsistore.records.plans import RUN, suite_of
from rsistore.records.settings import Goal
from rsistore.records.trials import Slot
from rsistore.rules.questions import AskedQuestion

EVERY_TASK = TaskSelection()


def run(
    experiment: Experiment,
    rev: str = "HEAD",
    selection: TaskSelection = EVERY_TASK,
    *,
    repeats: int = 1,
    fresh: bool = False,
) -> results.RunResult:
    """Finished trials are reused, unless `fresh` asks for further draws."""
    with _train_session(experiment) as session:
        ledger, plan = session.ledger, session.plan
        commit = resolve_commit(ledger, rev)
        if rev == "HEAD" and uncommitted(experiment, ledger):
            experiment.observer.warn("the work folder has uncommitted changes; this runs HEAD, without them")
        chosen = frozenset(selected_tasks(ledger, plan, commit, selection))
        left_out = Counter(task.suite for task in plan.tasks("train") if task.name not in chosen)
        if not chosen:
            return results.RunResult(commit, {}, [], 0, [], left_out.total())
        asked = session.ask(RUN, [commit])
        if left_out or selection.failed:
            skipped = _draws_made(session, asked, chosen) if fresh else {}
            sweep: Sweep = PartialSweep(repeats, tasks=chosen, skipped=skipped)
        else:
            sweep = Sweep(repeats, _passes_made(asked) if fresh else 0)
        rows = [trial_row(ledger.store, *filled) for filled in swept(session, asked, sweep, fresh=fresh)]
        by_suite = defaultdict(list)
        for row in rows:
            by_suite[suite_of(row.task)].append(row)
        suites = {
            name: _score(own, plan.suites[name].goal or None, left_out[name])
            for name, own in by_suite.items()
        }
        failed = dict.fromkeys(row.task for row in rows if _has_failed(row, suites[suite_of(row.task)].goal))
        return results.RunResult(commit, suites, rows, session.ran, list(failed), left_out.total())


def _has_failed(row: results.TrialRow, goal: Goal | None) -> bool:
    return row.value is None if goal else (row.reward or 0) < 1


def _score(rows: list[results.TrialRow], goal: Goal | None, left_out: int) -> results.SuiteScore:
    if not goal:
        return results.SuiteScore(fmean(row.reward or 0 for row in rows), len(rows), left_out=left_out)
    values = [row.value for row in rows if row.value is not None]
    return results.SuiteScore(fmean(values or [0]), len(rows), goal, len(rows) - len(values), left_out)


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
    """A pass that took some outputs of an earlier plan is not filled up with new ones: see `_draws_made`."""

    def is_unfinished(draw: int) -> bool:
        filled = [asked.filled(Slot(0, draw, task)) for task in asked.tasks]
        return not (all(filled) or any(one and one[1].reuses for one in filled))

    return bisect_left(range(2**31), True, key=is_unfinished)


def _draws_made(session: Session, asked: AskedQuestion, tasks: Iterable[str]) -> dict[str, int]:
    """An earlier plan's output keeps its draw, or a user could reuse the good ones and run the bad anew."""
    earlier = EarlierTrials(session.ledger, asked, session.live.tasks)

    def is_made(slot: Slot) -> bool:
        known = asked.slot_state(slot)
        return known.filled if known else bool(earlier.reusable(slot))

    return {task: next(draw for draw in count() if not is_made(Slot(0, draw, task))) for task in tasks}
