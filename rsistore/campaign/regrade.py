"""Stored outputs under the live verifier. No harness runs, and no grade is recorded."""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from statistics import fmean

from msgspec import Struct
from msgspec.structs import replace

from rsistore.campaign.execution.driver import ATTEMPTS, BATCH_SECONDS
from rsistore.campaign.execution.earlier_trials import can_grade_again, questions_newest_first
from rsistore.campaign.execution.session import Session
from rsistore.campaign.planning.planner import LivePlan, Planner, placement_of
from rsistore.errors import BadInput, Stopped
from rsistore.experiment.handle import Experiment, Progress
from rsistore.gates.registry import default_policy_of
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve_commit
from rsistore.queries.labels import AgreementChange, agreement_change, labelled_trials
from rsistore.records.base import DOLLAR, ONE, short
from rsistore.records.plans import HOLDOUT, Plan, TaskRef, suite_of
from rsistore.records.snapshots import Commit
from rsistore.records.trials import EVAL, Question, Receipt
from rsistore.rules.reuse import holds_run
from rsistore.store.scratch import remove_folder
from rsistore.store.snapshots import store_tree
from rsistore.trials.base import TrialResult, TrialSpec
from rsistore.trials.stored import grading_of

_POLL_SECONDS = 0.1


class RegradedTrial(Struct, frozen=True):
    """A reward is null where that verifier failed. `feedback` is the live verifier's."""

    task: str
    before: float | None
    after: float | None
    output: str
    feedback: str
    receipt: str


class RegradedSuite(Struct, frozen=True):
    """Mean rewards, over the `trials` that the live verifier graded. It `failed` on the others.

    They are `partial` if some train tasks have a trial and others none, as after `run --failed`.
    """

    before: float | None
    after: float | None
    changed: int
    trials: int
    failed: int
    partial: bool = False


class RegradeResult(Struct, frozen=True):
    """`tasks` are the trials that changed or failed. `skipped` counts those that cannot be graded again."""

    commit: str
    suites: dict[str, RegradedSuite]
    tasks: list[RegradedTrial]
    skipped: int
    labels: AgreementChange | None
    usd: float | None


def regrade(experiment: Experiment, rev: str = "HEAD") -> RegradeResult:
    """Grade the commit's train and validation trials, and every labelled one, but none of a holdout."""
    experiment.config()
    with experiment.writing(lengthy=True) as ledger:
        commit, live = resolve_commit(ledger, rev), _live_plan(experiment, ledger)
        store, tasks = ledger.store, {task.name: task for task in live.plan.tasks("train", "validation")}

        def is_gradable(receipt: Receipt) -> bool:
            asked, task = ledger.asked(receipt.question), tasks.get(receipt.slot.task)
            if asked.question.stage == HOLDOUT or not task or task.files:
                return False
            is_same = asked.tasks[task.name].fingerprint == task.fingerprint
            is_same &= bool(receipt.state) or not live.plan.suites[task.suite].environment
            return is_same and can_grade_again(store, receipt, live.tasks[task.content])

        stored = _latest_trials(ledger, store.get(commit, Commit).tree, live.plan)
        if not (own := {name: receipt for name, receipt in stored.items() if is_gradable(receipt)}):
            raise _nothing_to_grade(commit, len(stored))
        labelled = {one.receipt: store.get(one.receipt, Receipt) for one in labelled_trials(ledger)}
        trials = {
            name: trial
            for name, receipt in (own | labelled).items()
            if _has_output(receipt) and (name in own or is_gradable(receipt))
            if (trial := _trial(ledger, live.plan, receipt, tasks[receipt.slot.task]))
        }
        own = {name: receipt for name, receipt in own.items() if name in trials or not _has_output(receipt)}
        with Session(experiment, ledger, live) as session:
            before = session.meter.spent
            _store_inputs(session, {trial.task for trial in trials.values()})
            graded = dict(_grade(session, trials))
            spent = session.meter.spent
            rows = [_row(session, name, receipt, graded.get(name)) for name, receipt in own.items()]
        rewards = {name: result.reward / ONE for name, result in graded.items() if result.reward is not None}
        if graded and not rewards:
            result = next(iter(graded.values()))
            cause = session.secrets.mask_text(" ".join(_feedback(result).split()))[:400]
            raise Stopped("infra", f"no output was graded: {cause}", "mend it, and run the command again")
        is_priced = spent.calls > before.calls and spent.unpriced_calls == before.unpriced_calls
        return RegradeResult(
            commit,
            _suites(rows, live.plan),
            [row for row in rows if row.after is None or row.after != row.before],
            len(stored) - len(own),
            agreement_change(ledger, rewards),
            (spent.nano_usd - before.nano_usd) / DOLLAR if is_priced else None,
        )


def _live_plan(experiment: Experiment, history: History) -> LivePlan:
    """The live files, with each task in the split that the campaign gave it."""
    config, campaign = experiment.config(), history.state.summary.campaign
    if not campaign:
        return Planner(experiment, config).draft(None)
    pinned = history.store.get(campaign.plan, Plan)
    planner = Planner(experiment, config, default_policy_of(pinned), pinned)
    seen = pinned.fingerprints("train", "validation")
    return planner.draft(pinned.baseline, seen=seen, earlier=placement_of(pinned))


def _latest_trials(history: History, tree: str, live: Plan) -> dict[str, Receipt]:
    """The tree's finished trials under the latest plan that has any, by receipt."""
    found: dict[str, Receipt] = {}
    plan = None
    for question_id, question in questions_newest_first(history, history.state.summary.campaign_number):
        its_plan = question.campaign or question.plan
        if plan in (None, its_plan) and tree in {arm.tree for arm in question.arms}:
            asked = history.asked(question_id)
            is_of_other_model = question.stage == EVAL and asked.plan.model != live.model
            for known in () if is_of_other_model else asked.slot_states():
                receipt = history.store.get(known.receipt, Receipt)
                # The slots of a deterministic harness include its holdout's.
                is_open = history.store.get(receipt.question, Question).stage != HOLDOUT
                if is_open and receipt.tree == tree and holds_run(receipt):
                    found[known.receipt], plan = receipt, its_plan
    return dict(sorted(found.items(), key=lambda item: (item[1].slot.task, item[1].slot.draw)))


def _has_output(receipt: Receipt) -> bool:
    return bool(receipt.ungraded) or receipt.reward is not None


def _trial(history: History, plan: Plan, receipt: Receipt, task: TaskRef) -> TrialSpec | None:
    """A pairwise judge is shown the pair that the trial was in. None if its other half never ended."""
    trial, asked = grading_of(history.store, receipt, task), history.asked(receipt.question)
    if not (reference := asked.reference_slot(receipt.slot, plan.suites[task.suite])):
        return trial
    if reference == receipt.slot:
        return trial._replace(against="itself")
    return trial._replace(against=filled[1]) if (filled := asked.filled(reference)) else None


def _nothing_to_grade(commit: str, stored: int) -> BadInput:
    if not stored:
        return BadInput("empty", f"no output of {short(commit)} is stored", "make some with `rsis run`")
    message = f"none of the {stored:,} stored trials of {short(commit)} can be graded again"
    hint = (
        "that needs a task with the same id and input, not a Harbor task, and an output that is not redacted"
    )
    return BadInput("empty", message, hint)


def _store_inputs(session: Session, tasks: set[TaskRef]) -> None:
    """A verifier reads from the store. Only tasks that have been run go there, so none that is sealed."""
    live, store, suites = session.live, session.ledger.store, {}
    for name, suite in live.plan.suites.items():
        own = tuple(task for task in tasks if task.suite == name)
        suites[name] = replace(suite, train=own)
        if own and suite.grader:
            store_tree(store, live.trees[suite.grader], session.secrets)
    dataclasses.replace(live, plan=replace(live.plan, suites=suites)).store_tasks(
        store, session.secrets, "train"
    )


def _grade(session: Session, trials: Mapping[str, TrialSpec]) -> Iterator[tuple[str, TrialResult]]:
    queue, done = deque((name, 1) for name in trials), 0
    running: dict[Future[TrialResult], tuple[str, int]] = {}
    try:
        while queue or running:
            session.check_running()
            while queue and len(running) < min(session.runner.jobs, max(session.models.most_calls, 1)):
                name, attempt = queue.popleft()
                running[session.runner.submit(trials[name])] = name, attempt
            for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
                (name, attempt), result = running.pop(future), _without_files(future.result())
                if result.stopped:
                    raise result.stopped
                if result.reward is None and attempt < ATTEMPTS:
                    queue.append((name, attempt + 1))
                else:
                    done += 1
                    yield name, result
            session.receipts.list_batch(after_seconds=BATCH_SECONDS)
            session.experiment.observer.progress(Progress("regrade", done, len(trials), None))
    finally:
        if running:
            session.runner.interrupt()
            for future in wait(running).done:
                _without_files(future.result())
        session.experiment.observer.progress(None)


def _without_files(result: TrialResult) -> TrialResult:
    if result.files:
        remove_folder(result.files)
    result.output, result.change, result.environment = b"", None, None
    return result


def _feedback(result: TrialResult) -> str:
    return "\n".join(filter(None, [*(fault.detail for fault in result.faults), result.feedback]))


def _row(session: Session, name: str, receipt: Receipt, result: TrialResult | None) -> RegradedTrial:
    """A trial that left nothing to grade has no result, and counts as 0 under both verifiers."""
    after = result.reward if result else 0
    return RegradedTrial(
        receipt.slot.task,
        None if receipt.ungraded else (receipt.reward or 0) / ONE,
        None if after is None else after / ONE,
        session.ledger.store.text(receipt.output),
        session.secrets.mask_text(_feedback(result)) if result else "",
        name,
    )


def _suites(rows: list[RegradedTrial], plan: Plan) -> dict[str, RegradedSuite]:
    by_suite, suites = defaultdict(list), {}
    for row in rows:
        by_suite[suite_of(row.task)].append(row)
    for name, own in by_suite.items():
        graded = [(row.before, row.after) for row in own if row.after is not None]
        before = [old for old, _ in graded if old is not None]
        train = {task.name for task in plan.suites[name].train}
        suites[name] = RegradedSuite(
            fmean(before) if before else None,
            fmean(new for _, new in graded) if graded else None,
            sum(old != new for old, new in graded),
            len(graded),
            len(own) - len(graded),
            0 < len(train & {row.task for row in own}) < len(train),
        )
    return suites
