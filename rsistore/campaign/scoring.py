"""Scores on train, for debugging a harness and for proposers to learn from. They decide nothing."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

import msgspec

from rsistore.campaign import results
from rsistore.campaign.drafting import next_draft
from rsistore.campaign.drift import check_live_plan
from rsistore.campaign.experiment import Experiment
from rsistore.campaign.revisions import resolve_commit
from rsistore.campaign.session import Session, open_session
from rsistore.campaign.work import uncommitted
from rsistore.errors import BadInput
from rsistore.gates.base import classify
from rsistore.gates.sweep import Sweep
from rsistore.records.base import ONE
from rsistore.records.plans import RUN, Task, suite_of
from rsistore.records.trials import Receipt, Slot
from rsistore.rules.questions import Inquiry
from rsistore.store.objects import Store


def run(experiment: Experiment, rev: str = "HEAD", *, repeats: int = 1, fresh: bool = False) -> results.Ran:
    """Finished trials are reused, unless `fresh` asks for further draws."""
    with _train_session(experiment) as session:
        commit = resolve_commit(session.ledger, rev)
        if rev == "HEAD" and uncommitted(experiment, session.ledger):
            experiment.observer.warn("the work folder has uncommitted changes; this runs HEAD, without them")
        inquiry = session.ask(RUN, [commit])
        sweep = Sweep(repeats, _passes_made(inquiry) if fresh else 0)
        rows = [trial_row(session.ledger.store, *filled) for filled in swept(session, inquiry, sweep)]
        by_suite = defaultdict(list)
        for row in rows:
            by_suite[suite_of(row.task)].append(row.reward or 0)
        suites = {
            name: results.SuiteScore(fmean(rewards), len(rewards)) for name, rewards in by_suite.items()
        }
        return results.Ran(commit, suites, rows, session.ran)


def pilot(experiment: Experiment, trials: int) -> None:
    """Run some train trials of the baseline, so that the forecast knows their price and time."""
    with _train_session(experiment) as session:
        inquiry = session.ask(RUN, [session.plan.baseline or resolve_commit(session.ledger, "HEAD")])
        swept(session, inquiry, Sweep(-(-trials // len(inquiry.tasks)), limit=trials))


def swept(session: Session, inquiry: Inquiry, sweep: Sweep) -> list[tuple[str, Receipt]]:
    session.fill(inquiry, sweep)
    return [filled for slot in sweep.slots(inquiry.case) if (filled := inquiry.filled(slot))]


def trial_row(store: Store, receipt_id: str, receipt: Receipt) -> results.TrialRow:
    outcome = classify(receipt)
    return results.TrialRow(
        task=receipt.slot.task,
        draw=receipt.slot.draw,
        outcome=outcome.kind,
        ending=receipt.ending,
        reward=outcome.reward / ONE if outcome.kind == "scored" else None,
        input=_input_of(store, receipt.task),
        output=store.text(receipt.output),
        stderr=store.text(receipt.stderr),
        feedback="\n".join(
            filter(None, [*(fault.detail for fault in receipt.faults), store.text(receipt.feedback)])
        ),
        seconds=receipt.elapsed_ms / 1000,
        receipt=receipt_id,
    )


def _input_of(store: Store, task: str) -> str:
    return store.text(task) if store.absence(task) else msgspec.json.decode(store.read(task), type=Task).input


@contextmanager
def _train_session(experiment: Experiment) -> Iterator[Session]:
    experiment.config()
    with experiment.writing(lengthy=True) as ledger:
        started = ledger.state.summary.campaign
        live = check_live_plan(experiment, ledger) if started else next_draft(experiment, ledger)
        if not live.plan.tasks("train"):
            raise BadInput(
                "tasks", "no task is in the train split", "add tasks, or give it a share in `split`"
            )
        with open_session(experiment, ledger, live) as session:
            yield session


def _passes_made(inquiry: Inquiry) -> int:
    def is_unfinished(draw: int) -> bool:
        states = (inquiry.slot_state(Slot(0, draw, task)) for task in inquiry.tasks)
        return not all(state and state.filled for state in states)

    return bisect_left(range(2**31), True, key=is_unfinished)
