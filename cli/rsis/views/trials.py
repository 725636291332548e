"""A task and its trials in a few lines. A long text is cut: `rsis show RECEIPT` has all of it."""

from collections.abc import Iterable, Iterator

from rsis.text import Line, Piece, Styled, bold, dim, named
from rsis.views.lifts import reward_cell
from rsistore.experiment.results import TrialRow
from rsistore.queries.texts import shortened
from rsistore.queries.wording import count, value_text
from rsistore.store.diffs import FileDiff

_MOST_CHARACTERS, _END_LINES = 800, 5
_LABEL_WIDTH = len("  feedback  ")


def result_cell(trial: TrialRow) -> Piece:
    if trial.reward is None:
        return Styled(trial.ending if trial.outcome == "unscored" else trial.outcome, "red")
    return reward_cell(trial.reward) if trial.value is None else value_text(trial.value)


def trial_heading(title: str, trial: TrialRow) -> list[Line]:
    ending = (
        f" · {trial.ending.replace('_', ' ')}"
        if trial.reward is not None and trial.ending != "exited"
        else ""
    )
    line: Line = [bold(title), "  ", result_cell(trial), ending, "  ", named(trial.receipt)]
    return ["", line]


def task_lines(trial: TrialRow) -> Iterator[Line]:
    return _labelled(input=trial.input, target=trial.target or "")


def output_lines(trial: TrialRow) -> Iterator[Line]:
    """Standard error is mostly logs, so it is shown only where the harness did not end by itself."""
    if not (trial.output.strip() or trial.change):
        yield [dim("  output".ljust(_LABEL_WIDTH)), dim("(nothing)")]
    stderr = trial.stderr if trial.reward is None or trial.ending != "exited" else ""
    yield from _labelled(
        output=trial.output, change=_changed_lines(trial.change), feedback=trial.feedback, stderr=stderr
    )


def _changed_lines(diffs: Iterable[FileDiff]) -> str:
    """A patch's headers and context would take up the few lines that there is room for."""
    lines = []
    for diff in diffs:
        hunks = diff.patch.partition("\n@@")[2].split("\n")
        lines += [
            f"{diff.path} (+{diff.added} -{diff.removed})",
            *(one for one in hunks if one.startswith(("+", "-"))),
        ]
    return "\n".join(lines)


def _labelled(**texts: str) -> Iterator[Line]:
    for label, text in texts.items():
        for number, line in enumerate(_cut(text.replace("\r\n", "\n").rstrip().lstrip("\n"))):
            yield [dim(f"  {'' if number else label}".ljust(_LABEL_WIDTH)), line] if line else ""


def _cut(text: str) -> list[str]:
    """The beginning and the end, which is where an answer or an error usually is."""
    lines = text.split("\n") if text else []
    if len(lines) <= 3 * _END_LINES:
        return shortened(text, _MOST_CHARACTERS).split("\n") if text else []
    start, end = "\n".join(lines[:_END_LINES]), "\n".join(lines[-_END_LINES:])
    half = _MOST_CHARACTERS // 2
    is_by_lines = max(len(start), len(end)) <= half
    start, end = start[:half], end[-half:]
    left_out = (
        count(len(lines) - 2 * _END_LINES, "line")
        if is_by_lines
        else count(len(text) - len(start + end), "character")
    )
    return f"{start}\n[… {left_out} left out …]\n{end}".split("\n")
