"""Train trials and earlier edits as text of a bounded size."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from rsistore.proposers.base import EarlierEdit, TrainTrial
from rsistore.records.base import short
from rsistore.records.trajectories import Trajectory

_FIELD = 1200
_TOOL_CALL = 400
_LAST_TOOL_CALLS = 2
_FEEDBACK_LINES = 3
_ERROR_KINDS = 20

_FAILED_RESULT = re.compile(
    r"\A\s*(error|exception|traceback|fatal)\b|\b(exit ?code|exit status|return ?code)\W{0,3}[1-9]", re.I
)
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\S*/\S+|\d+""")


def cut(text: str, most: int) -> str:
    """Both ends of a long text, with a mark where the middle was."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters cut …]\n{text[-half:]}"


def digest(lesson: TrainTrial) -> str:
    trajectory = lesson.trajectory()
    calls = [call for message in trajectory.messages for call in message.tool_calls]
    fields = [
        ("task", lesson.task),
        ("reward", "none" if lesson.reward is None else f"{lesson.reward:g}"),
        ("ending", f"{lesson.ending}, after {lesson.seconds:.1f} s and {len(trajectory.calls)} model calls"),
        ("input", lesson.input),
        ("output", lesson.output.strip() or "(none)"),
        ("expected", " or ".join(lesson.target)),
        ("feedback", "\n".join(lesson.feedback.splitlines()[:_FEEDBACK_LINES])),
        ("stderr", "" if lesson.ending == "exited" else lesson.stderr),
        *(("tool call", f"{c.name} {cut(c.arguments, _TOOL_CALL)}") for c in calls[-_LAST_TOOL_CALLS:]),
    ]
    return "".join(f"{name}: {cut(text.strip(), _FIELD)}\n" for name, text in fields if text.strip())


def digests(lessons: Sequence[TrainTrial], most: int) -> str:
    """As many as fit in `most` characters, and a count of the rest."""
    shown: list[str] = []
    for lesson in lessons:
        text = digest(lesson)
        most -= len(text)
        if most < 0 and shown:
            return "\n".join([*shown, f"[… {len(lessons) - len(shown):,} more cut …]\n"])
        shown.append(text)
    return "\n".join(shown)


def tool_errors(lessons: Iterable[TrainTrial]) -> str:
    """Failed tool calls, counted by the tool and the shape of its error. Empty if there is none."""
    counts = Counter(error for lesson in lessons for error in _failed_calls(lesson.trajectory()))
    commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_ERROR_KINDS]
    rows = [(str(times), tool, shape) for (tool, shape), times in commonest]
    return _tsv(("times", "tool", "error"), rows) if rows else ""


def results_table(attempts: Sequence[EarlierEdit]) -> str:
    rows = [
        (
            str(number),
            short(attempt.commit) if attempt.commit else "",
            attempt.verdict,
            "" if attempt.train_score is None else f"{attempt.train_score:.3f}",
            attempt.hypothesis,
            attempt.note,
            *((f"{selection.score:.3f}", str(selection.context)) if (selection := attempt.selection) else ()),
        )
        for number, attempt in enumerate(attempts, 1)
    ]
    opened = ("selection_score", "context") if any(attempt.selection for attempt in attempts) else ()
    return _tsv(("attempt", "commit", "verdict", "train_score", "hypothesis", "note", *opened), rows)


def _failed_calls(trajectory: Trajectory) -> Iterator[tuple[str, str]]:
    """OpenAI's APIs have no flag for a failed call, so the start of its result is read too."""
    names = {call.id: call.name for message in trajectory.messages for call in message.tool_calls}
    for message in trajectory.messages:
        start = message.text[:_TOOL_CALL]
        if message.role == "tool" and (message.is_error or _FAILED_RESULT.search(start)):
            first_line = start.strip().partition("\n")[0]
            yield names.get(message.tool_call_id or "", "?"), _PARTICULARS.sub("…", first_line)[:120]


def _tsv(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join("\t".join(_cell(text) for text in row) + "\n" for row in (heads, *rows))


def _cell(text: str) -> str:
    """One short line, which a spreadsheet does not take for a formula."""
    line = " ".join(text.split())[:300]
    return f"'{line}" if line.startswith(("=", "+", "-", "@", '"')) else line
