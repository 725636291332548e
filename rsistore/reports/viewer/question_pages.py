"""The pages about one question: its verdict with its tasks, one task with its trials, and a trial's texts."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from rsistore.errors import BadInput
from rsistore.ledger.revisions import resolve
from rsistore.queries.browsing.questions import QuestionResults, QuestionRow, question_row
from rsistore.queries.browsing.task_lists import (
    FILTERS,
    ORDERS,
    TaskQuery,
    TaskRow,
    matching_tasks,
    shown_name,
    task_row,
)
from rsistore.queries.browsing.trial_texts import conversation_of, conversation_text, files_of, texts_of
from rsistore.queries.changes import changed_files
from rsistore.queries.evidence import EvidenceTrial, TaskResult, trials_done
from rsistore.queries.labels import label_of
from rsistore.queries.scores.run_scores import RunScore, run_scores
from rsistore.queries.texts import task_text, visible
from rsistore.queries.visibility import is_sealed, stored_bytes, visible_receipt
from rsistore.records.base import Kind, short
from rsistore.records.plans import suite_of
from rsistore.records.trials import Decision
from rsistore.reports.html import charts
from rsistore.reports.html.comparing import side_by_side
from rsistore.reports.html.details import MOST_FILES, diff_html
from rsistore.reports.html.rendering import render
from rsistore.reports.viewer.visit import Visit

_TASKS = 50  # on a page
_FIRST_FAILURES = 5
_TEXT_CHARACTERS, _TURNS = 8_000, 400
_FILE_BYTES = 32 * 1024 * 1024


class Redirect(NamedTuple):
    address: str


class QuestionSummary(NamedTuple):
    """`state` is the verdict's result, or running, unfinished or run. A sealed one has no `results`."""

    row: QuestionRow
    state: str
    splits: Sequence[str]
    done: int
    most: int
    results: QuestionResults | None = None
    counts: dict[str, int] = {}
    scores: dict[str, RunScore] = {}  # by suite, where one harness ran
    failures: Sequence[TaskRow] = ()
    curve: Markup | None = None
    lifts: dict[str, Markup] = {}
    model: str | None = None


def summary_of(visit: Visit, question_id: str) -> QuestionSummary:
    history = visit.history
    row, asked = question_row(history, question_id), history.asked(question_id)
    open_state = "run" if row.is_run else "unfinished"
    state = (
        row.verdict.result
        if row.verdict
        else "running"
        if question_id == visit.running_question
        else open_state
    )
    most = 0 if row.verdict else asked.gate.most_trials(asked.case)
    if is_sealed(history, question_id):
        return QuestionSummary(row, state, asked.stage.splits, trials_done(history, asked), most)
    results = visit.results(question_id)
    failing = filter(FILTERS["lost" if row.incumbent else "failed"], results.tasks)
    lifts = results.holdout.suites if results.holdout and row.incumbent else {}
    return QuestionSummary(
        row,
        state,
        asked.stage.splits,
        results.done,
        max(most, results.done),
        results,
        _counts(results.tasks),
        {} if row.incumbent else run_scores(asked, results.tasks),
        [task_row(history, task) for task in visit.paged(failing, _FIRST_FAILURES, 1).items],
        charts.curve_chart(results.curve, state) if results.curve else None,
        {suite: charts.lift_chart(lift, lifts.values()) for suite, lift in lifts.items()},
        asked.plan.model.name if asked.plan.model else None,
    )


def question(visit: Visit) -> Markup:
    summary, store = summary_of(visit, _question_id(visit)), visit.history.store
    row, query = summary.row, _query(visit)
    tasks = summary.results.tasks if summary.results else []
    matching = matching_tasks(store, tasks, query)
    page = visit.paged(filter(FILTERS[query.show], matching), _TASKS)
    return render(
        "viewer/question.html",
        v=visit,
        s=summary,
        diff=row.incumbent and diff_html(*changed_files(store, row.incumbent, row.candidate, MOST_FILES)),
        query=query,
        kept=_kept(query),
        counts=_counts(matching),
        orders=ORDERS,
        suites=sorted({suite_of(task.name) for task in tasks}),
        page=page,
        rows=[task_row(visit.history, task) for task in page.items],
    )


def task(visit: Visit) -> Markup:
    history, question_id, query = visit.history, _question_id(visit), _query(visit)
    results, row, name = (
        visit.results(question_id),
        question_row(history, question_id),
        visit.given.get("name"),
    )
    if not (found := next((one for one in results.tasks if one.name == name), None)):
        raise BadInput("address", "this question has no trial of that task", "go back to its tasks")
    listed = list(filter(FILTERS[query.show], matching_tasks(history.store, results.tasks, query)))
    place = next((number for number, one in enumerate(listed) if one is found), None)
    page = visit.paged(listed, _TASKS, 1 + (place or 0) // _TASKS)
    run = min(visit.number("run"), len(found.runs)) or 1 + found.runs.index(found.trials)
    name_of = visit.namer(row.question.campaign)
    roles = ("Incumbent ", "Candidate ") if row.incumbent else ("", "")
    trials = [
        (role + name_of(commit), trial)
        for role, commit, trial in zip(roles, results.commits, found.runs[run - 1], strict=True)
        if commit and trial
    ]
    return _trials_page(
        visit,
        row,
        trials,
        task=found,
        run=run,
        query=query,
        kept=_kept(query),
        place=place,
        listed=listed,
        page=page,
        rows=[(one, task_text(history.store, one.trials[1].receipt.task)) for one in page.items],
    )


def trial(visit: Visit) -> Markup | Redirect:
    """Its task's page, unless that leaves it out, as it does a failed attempt or a third harness."""
    history, receipt_id = visit.history, _id_of(visit, Kind.RECEIPT)
    receipt = visible_receipt(history, receipt_id)
    row = question_row(history, receipt.question)
    for one in visit.results(row.id).tasks if history.state.asked_at.get(row.id) is not None else ():
        for number, pair in enumerate(one.runs, 1):
            if any(side and side.id == receipt_id for side in pair):
                return Redirect(visit.link("questions", row.id, "task", name=one.name, run=number))
    name = visit.namer(row.question.campaign)(row.question.arms[receipt.slot.arm].commit)
    alone = EvidenceTrial(receipt_id, receipt, history.asked(row.id).gate.classify(receipt))
    return _trials_page(visit, row, [(name, alone)], task=None)


def whole_text(visit: Visit) -> str:
    """A text that its page had to cut, or a file that the trial left."""
    store, receipt = visit.history.store, visible_receipt(visit.history, _id_of(visit, Kind.RECEIPT))
    texts = ("output", "change", "state", "feedback", "stderr", "environment")
    match visit.choice("part", ("task", *texts, "conversation", "file")):
        case "task":
            text = task_text(store, receipt.task)
            target = "" if text.target is None else f"\n\n## target\n{text.target}"
            return visible(f"[{text.absent}]" if text.absent else f"{text.input}{target}")
        case "conversation":
            return visible(conversation_text(conversation_of(store, receipt)))
        case "file":
            if not (blob := files_of(store, receipt).get(path := visit.given.get("path", ""))):
                raise BadInput("address", "the trial left no such file", "go back to the trial")
            if store.size_of(blob) > _FILE_BYTES:
                hint = f"save it with `rsis cat {short(visit.given['id'])}:{path}`"
                raise BadInput("too_large", "the file is too large for a browser", hint)
            return visible(stored_bytes(store, blob).text)
        case part:
            return visible(texts_of(store, receipt).get(part, ""))


def go(visit: Visit) -> Redirect:
    """To whatever a REV or an id from the terminal names."""
    store = visit.history.store
    found = resolve(visit.history, visit.given.get("to", "").strip()[:100])
    match store.kind_of(found):
        case Kind.COMMIT:
            return Redirect(visit.link("harnesses", found))
        case Kind.RECEIPT:
            return Redirect(visit.link("trials", found))
        case Kind.QUESTION:
            return Redirect(visit.link("questions", found))
        case Kind.DECISION:
            return Redirect(visit.link("questions", store.get(found, Decision).question))
    raise BadInput("address", f"{short(found)} has no page", "give the id of a harness, a verdict or a trial")


def _trials_page(
    visit: Visit, row: QuestionRow, trials: list[tuple[str, EvidenceTrial]], **values: object
) -> Markup:
    history, last = visit.history, trials[-1][1]
    text = task_text(history.store, last.receipt.task)
    return render(
        "viewer/task.html",
        v=visit,
        row=row,
        name=shown_name(last.receipt.slot.task, text),
        shown_name=shown_name,
        text=text,
        most=_TEXT_CHARACTERS,
        compared=side_by_side(history.store, trials, _TEXT_CHARACTERS, _TURNS),
        whole=lambda receipt, part, path="": visit.link("trials", receipt, part, path=path),
        labels={one.id: label_of(history, one.id) for _, one in trials},
        **values,
    )


def _id_of(visit: Visit, kind: Kind) -> str:
    if visit.history.store.kind_of(found := resolve(visit.history, visit.given["id"])) != kind:
        raise BadInput("address", f"{short(found)} is not a {kind.label}", "go back to the first page")
    return found


def _question_id(visit: Visit) -> str:
    if visit.history.state.asked_at.get(found := _id_of(visit, Kind.QUESTION)) is None:
        raise BadInput("address", f"a merge set {short(found)} aside", f"`rsis cat {short(found)}` prints it")
    return found


def _query(visit: Visit) -> TaskQuery:
    suite, search = visit.given.get("suite", ""), visit.given.get("search", "")
    return TaskQuery(visit.choice("show", FILTERS), suite, search, visit.choice("sort", ORDERS))


def _kept(query: TaskQuery) -> dict[str, str]:
    """What an address must say of the query."""
    return {
        name: value for name, value in query._asdict().items() if value != TaskQuery._field_defaults[name]
    }


def _counts(tasks: Sequence[TaskResult]) -> dict[str, int]:
    return {name: sum(map(test, tasks)) for name, test in FILTERS.items()}
