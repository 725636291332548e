"""The pages about a whole campaign: its answer and verdicts, its runs, its harnesses and the labels."""

from markupsafe import Markup

from rsistore.experiment.budget import left_of
from rsistore.ledger.revisions import names_of, resolve_commit
from rsistore.queries.browsing.questions import question_row
from rsistore.queries.browsing.task_lists import shown_name
from rsistore.queries.changes import changed_files
from rsistore.queries.labels import PASS_MARK, agreement_of, labelled_trials
from rsistore.queries.rejected import recorded_rejection
from rsistore.queries.scores.evaluations import evaluations
from rsistore.queries.texts import task_text
from rsistore.queries.visibility import visible_receipt
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Decision
from rsistore.reports.commands.log import logged_commit
from rsistore.reports.html.details import MOST_FILES, diff_html
from rsistore.reports.html.rendering import render
from rsistore.reports.text.evaluations import EVAL_NOTE, evaluation_rows
from rsistore.reports.viewer.question_pages import summary_of
from rsistore.reports.viewer.visit import Visit
from rsistore.rules.state import ordinal

_VERDICTS, _RUNS, _HARNESSES, _LABELS = 15, 8, 50, 100  # on a page

_FOREIGN_KEY = (
    "The latest entry is signed by a key that is not yours. `rsis verify` says whether to trust it."
)


def overview(visit: Visit) -> Markup:
    history, number = visit.history, visit.campaign_number
    summary, content = history.state.summary, visit.content(number)
    page = visit.paged(visit.viewed.newest_questions(history, number, runs=False), _VERDICTS)
    is_latest = number == summary.campaign_number
    first = page.items if page.items else visit.viewed.newest_questions(history, number, runs=True)
    featured = (is_latest and visit.running_question) or next(iter(first), None)
    cautions = content.cautions if content else []
    if summary.entries and history.entry(summary.entries - 1)[1].signer not in visit.viewed.trusted_keys:
        cautions.insert(0, _FOREIGN_KEY)
    return render(
        "viewer/overview.html",
        v=visit,
        d=content,
        cautions=cautions,
        spent=summary.spent if is_latest else None,
        left=left_of(content.campaign.terms.budget, summary.spent) if content and is_latest else None,
        featured=summary_of(visit, featured) if featured and page.number == 1 else None,
        page=page,
        rows=[visit.viewed.row(history, question) for question in page.items],
    )


def runs(visit: Visit) -> Markup:
    page = visit.paged(visit.viewed.newest_questions(visit.history, visit.campaign_number, runs=True), _RUNS)
    tables = evaluations(visit.history, visit.campaign_number) if page.number == 1 else []
    return render(
        "viewer/runs.html",
        v=visit,
        page=page,
        runs=[summary_of(visit, one) for one in page.items],
        tables=[(split, list(evaluation_rows(table))) for split, table in tables],
        name_of=visit.namer(visit.campaign_number),
        subject_of=lambda commit: visit.history.store.get(commit, Commit).subject,
        note=EVAL_NOTE,
    )


def harnesses(visit: Visit) -> Markup:
    history, names = visit.history, names_of(visit.history)
    page = visit.paged(reversed(range(history.state.summary.commits)), _HARNESSES)
    commits = (history.state.commit_order.get(ordinal(number)) or "" for number in page.items)
    logged = [logged_commit(history, commit, names) for commit in commits]
    return render("viewer/harnesses.html", v=visit, page=page, commits=logged)


def harness(visit: Visit) -> Markup:
    history, store = visit.history, visit.history.store
    commit = resolve_commit(history, visit.given["id"])
    parent = next(iter(store.get(commit, Commit).parents), None)
    questions = [store.get(one, Decision).question for one in history.state.judged.below(f"{commit}/")]
    return render(
        "viewer/harness.html",
        v=visit,
        commit=logged_commit(history, commit, names_of(history)),
        parent=parent,
        rejection=recorded_rejection(history, commit),
        rows=[question_row(history, question) for question in reversed(questions[-_VERDICTS:])],
        diff=diff_html(*changed_files(store, parent, commit, MOST_FILES)),
    )


def labels(visit: Visit) -> Markup:
    history, everyone = visit.history, labelled_trials(visit.history)
    page = visit.paged(sorted(everyone, key=lambda one: one.agrees is not False), _LABELS)
    texts = [task_text(history.store, visible_receipt(history, one.receipt).task) for one in page.items]
    return render(
        "viewer/labels.html",
        v=visit,
        agreement=agreement_of(everyone),
        passes=sum(one.label == "pass" and bool(one.agrees) for one in everyone),
        pass_mark=PASS_MARK,
        page=page,
        rows=[(one, shown_name(one.task, text), text) for one, text in zip(page.items, texts, strict=True)],
    )
