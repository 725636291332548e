"""What `rsis show` prints for each kind of object."""

import json
from collections.abc import Iterator, Sequence

from msgspec.structs import astuple

from rsis.text import Line, Piece, Styled, bold, dim, excerpt, fields, heading, lines_of, named, table
from rsis.views.diffs import patch_lines
from rsis.views.holdouts import holdout_lines
from rsis.views.trials import output_lines, task_lines, trial_heading
from rsis.views.verdicts import judgement_lines, verdict_word
from rsistore.experiment.results import Judgement, TaskScores
from rsistore.queries.wording import (
    command_text,
    count,
    dollars,
    duration,
    figures_text,
    joined,
    means_text,
    paths_text,
    reason_text,
)
from rsistore.records.base import DOLLAR, short
from rsistore.records.trajectories import Trajectory, usage_by_model
from rsistore.records.trials import Usage
from rsistore.reports.commands.show import (
    AnyShown,
    ShownCommit,
    ShownDecision,
    ShownImport,
    ShownRecord,
    ShownTask,
    ShownTrial,
)
from rsistore.reports.text.means import metrics_text
from rsistore.reports.text.verdicts import conclusion_text, evidence_text
from rsistore.trials.conversation import conversation

_INDENT = " " * 6


def shown_lines(shown: AnyShown, place: str | None = None) -> Iterator[Line]:
    match shown:
        case ShownCommit():
            yield from _commit(shown)
        case ShownDecision():
            yield from _decision(shown, place)
        case ShownTask():
            yield from _task(shown, place)
        case ShownTrial():
            yield from _trial(shown)
        case ShownImport():
            yield from _imported(shown)
        case ShownRecord():
            yield [Styled(f"{shown.type} {shown.id}", "yellow")]
            is_text = shown.type == "blob"
            yield from lines_of(
                shown.content if is_text else json.dumps(shown.content, indent=2, ensure_ascii=False)
            )


def _commit(shown: ShownCommit) -> Iterator[Line]:
    commit = shown.commit
    yield [
        Styled(f"commit {shown.id}", "yellow"),
        Styled(f" ({', '.join(commit.refs)})" if commit.refs else "", "cyan"),
    ]
    why = reason_text(commit.reason or "")
    if judged := shown.judgement:
        why = joined(evidence_text(judged), conclusion_text(judged) if judged.finding else why)
    yield from fields(
        ("parent", [named(parent) for parent in commit.parents]),
        ("date", f"{commit.time.astimezone():%Y-%m-%d %H:%M:%S %z}"),
        ("git", commit.git_revision),
        ("verdict", commit.verdict and [verdict_word(commit.verdict), f"  {why}"]),
        ("decision", commit.decision and [named(commit.decision)]),
        ("attached", paths_text(shown.attachments)),
    )
    yield from ["", *lines_of(commit.message, "    "), ""]
    yield from patch_lines(shown.files)


def _decision(shown: ShownDecision, place: str | None) -> Iterator[Line]:
    yield [Styled(f"decision {shown.id}", "yellow"), f" ({shown.stage})"]
    yield ""
    if shown.holdout:
        yield from holdout_lines(shown.holdout)
    if judged := shown.judgement:
        is_measured = shown.verdict.result == "measured"
        yield from _measured(shown, judged) if is_measured else judgement_lines(judged, lists_tasks=True)
        if figures := figures_text(shown.verdict.figures):
            yield _INDENT + figures
    for word, names in shown.verdict.tasks.items():
        if names:
            yield ""
            yield [dim(f"{count(len(names), 'task')} {word}")]
            yield from names
    yield from _tasks("won", shown.won)
    yield from _tasks("lost", shown.lost)
    if shown.examples:
        rows = ([excerpt(text, 30) for text in astuple(one)] for one in shown.examples)
        yield from ["", *table(["lost most", "input", "target", "before", "after"], rows)]
    if shown.won or shown.lost or shown.tied:
        yield ""
        one = command_text(place, "show", short(shown.id), "--task", "NAME")
        yield [dim(f"{count(shown.tied, 'task')} tied · `{one}` shows both outputs of a task")]


def _task(shown: ShownTask, place: str | None) -> Iterator[Line]:
    change = Styled(shown.change, {"won": "green", "lost": "red"}.get(shown.change, "dim"))
    pairs = f" · this is 1 of its {shown.pairs:,} pairs" if shown.incumbent and shown.pairs > 1 else ""
    yield [bold(shown.task), "  ", change, dim(pairs)] if shown.change != "unpaired" else [bold(shown.task)]
    yield from task_lines(shown.candidate)
    for role, trial in (("incumbent", shown.incumbent), ("candidate", shown.candidate)):
        if trial:
            yield from trial_heading(role, trial)
            yield from output_lines(trial)
    whole = command_text(place, "show", short(shown.candidate.receipt))
    yield ""
    yield [dim(f"`{whole}` shows all of the candidate's trial, with any conversation")]


def _measured(shown: ShownDecision, judged: Judgement) -> Iterator[Line]:
    """A stage that neither keeps nor discards."""
    yield [verdict_word("measured"), "  ", named(judged.candidate), "  ", judged.hypothesis]
    scores = means_text(shown.verdict.means)
    yield _INDENT + joined(scores and f"{scores} on {judged.splits[-1]}", count(judged.trials, "trial"))
    yield _INDENT + reason_text(judged.reason)


def _tasks(word: str, tasks: Sequence[TaskScores]) -> Iterator[Line]:
    if tasks:
        heads = [f"{count(len(tasks), 'task')} {word}", ">before", ">after", "receipt before", "after"]
        rows: Iterator[list[Piece]] = (
            [
                task.task,
                f"{task.incumbent:.2f}",
                f"{task.candidate:.2f}",
                named(task.receipts[0]),
                named(task.receipts[-1]),
            ]
            for task in tasks
        )
        yield from ["", *table(heads, rows)]


def _trial(shown: ShownTrial) -> Iterator[Line]:
    trial, receipt = shown.trial, shown.receipt
    isolation = receipt.isolation
    exit_code = f"exit code {receipt.exit_code}" if receipt.exit_code else None
    models = usage_by_model(shown.trajectory.calls) if shown.trajectory else {}
    yield [Styled(f"receipt {shown.id}", "yellow")]
    yield from fields(
        ("task", f"{trial.task}, draw {trial.draw}, attempt {receipt.attempt + 1}"),
        (
            "outcome",
            joined(trial.outcome, trial.ending.replace("_", " "), exit_code, duration(trial.seconds)),
        ),
        ("reward", None if trial.reward is None else f"{trial.reward:g}"),
        ("metrics", metrics_text(trial.metrics)),
        ("reuses", [named(receipt.reuses)] if receipt.reuses else None),
        ("tree", [named(receipt.tree)]),
        (
            "sandbox",
            joined(isolation.sandbox, "confined" if isolation.confined else "not confined", isolation.caveat),
        ),
        ("usage", usage_text(receipt.usage)),
        *(("of that", f"{name}: {usage_text(used)}") for name, used in models.items() if len(models) > 1),
        ("verifier", usage_text(receipt.verifier_usage) if receipt.verifier_usage else None),
        ("environment", usage_text(receipt.environment_usage) if receipt.environment_usage else None),
        ("files", paths_text(shown.files)),
    )
    yield from _texts(input=trial.input, target=trial.target or "", output=trial.output)
    if trial.change:
        yield from [*heading("change"), *patch_lines(trial.change)]
    yield from _texts(state=_brief_state(shown), feedback=trial.feedback, stderr=trial.stderr)
    yield from _texts(**{"environment's log": shown.environment_log})
    yield from _conversation(shown.trajectory)


def _imported(shown: ShownImport) -> Iterator[Line]:
    trial = shown.trial
    is_plain = trial.rewards == {"reward": trial.reward}
    yield [Styled(f"trial {trial.name}", "yellow"), f" (imported with {trial.job})"]
    yield from fields(
        ("task", trial.task),
        ("agent", joined(trial.agent, trial.model)),
        ("outcome", joined(trial.outcome, trial.reason)),
        ("reward", None if trial.reward is None else f"{trial.reward:g}"),
        ("raw", json.dumps(trial.rewards, ensure_ascii=False) if trial.rewards and not is_plain else None),
        ("usage", usage_text(shown.usage)),
        ("files", paths_text(shown.files)),
    )
    yield from _conversation(shown.trajectory)
    yield from _texts(feedback=shown.feedback)


def _brief_state(shown: ShownTrial, most_lines: int = 40) -> str:
    lines = shown.state.splitlines()
    more = f"… `rsis cat {short(shown.id)}:PATH` prints a whole file"
    return "\n".join([*lines[:most_lines], more] if lines[most_lines:] else lines)


def _texts(**texts: str) -> Iterator[Line]:
    for title, text in texts.items():
        if text.strip():
            yield from [*heading(title), *lines_of(text, "  ")]


def _conversation(trajectory: Trajectory | None) -> Iterator[Line]:
    if trajectory:
        yield from heading("trajectory")
        for line in conversation(trajectory):
            yield f"  {line}".rstrip() if line[:1] in " " else ["  ", Styled(line, "cyan")]


def usage_text(usage: Usage | None) -> str:
    if not usage or not (usage.calls or usage.input_tokens or usage.output_tokens or usage.nano_usd):
        return ""
    tokens = {"in": usage.input_tokens, "cached": usage.cached_tokens or None, "out": usage.output_tokens}
    return joined(
        count(usage.calls, "call") if usage.calls else None,
        ", ".join(f"{number:,} {name}" for name, number in tokens.items() if number is not None)
        or "tokens unknown",
        "cost unknown" if usage.nano_usd is None else dollars(usage.nano_usd / DOLLAR),
    )
