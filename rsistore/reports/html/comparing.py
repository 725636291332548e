"""Two trials of one task side by side, with their differences marked, for the report and the viewer."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import NamedTuple

from rsistore.gates.base import raw_value
from rsistore.queries.browsing.task_lists import tokens_of_trial, usd_of_trial
from rsistore.queries.browsing.trial_texts import ConversationTurn, conversation_of, files_of, texts_of
from rsistore.queries.evidence import EvidenceTrial
from rsistore.queries.texts import shortened
from rsistore.queries.trials import metrics_of
from rsistore.queries.wording import count, dollars, duration, joined
from rsistore.records.base import ONE
from rsistore.reports.text.means import metrics_text
from rsistore.store.objects import Store

_WORD = re.compile(r"\w+(?:[.,]\d+)*\s*|[^\w\s]\s*|\s+")
_MOST_WORDS = 1_500  # that are compared, since the time grows with their square
_MOST_LINES = 2_000  # likewise
_CONTEXT_LINES = 1  # that stay at each end of a fold
_LEAST_FOLDED = 600  # characters
_LEAST_LIKENESS = 0.4  # below this nearly all would be marked, which shows nothing
_FEW_WORDS = 6  # but in two texts this short, a mark shows that they differ

_OUTCOMES = {
    "infra": "an outage, which is no score",
    "interrupted": "interrupted, which is no score",
    "ungraded": "not graded yet",
    "ineligible": "an outage, which is no score",
}


Pieces = list[tuple[bool, str]]
PatchLine = tuple[str, Pieces]  # with its CSS class


class MarkedText(NamedTuple):
    """Pieces of a text, each with whether the other side lacks it. A `patch` has its lines instead."""

    pieces: Pieces
    is_cut: bool
    patch: list[PatchLine] | None = None


class TrialSide(NamedTuple):
    """`reward` is None for a trial that has no result. Under a `goal`, `value` is shown in its place."""

    name: str
    trial: EvidenceTrial
    reward: float | None
    value: float | None
    trouble: str
    usage: str
    texts: dict[str, MarkedText]
    files: list[str]


class MarkedTurn(NamedTuple):
    turn: ConversationTurn
    texts: list[MarkedText]  # of its parts


class Passage(NamedTuple):
    """Turns in a row. `sides` has one list if both trials share them, or if there is only one trial."""

    sides: list[list[MarkedTurn]]
    shared: bool = False
    left_out: int = 0


class SideBySide(NamedTuple):
    sides: list[TrialSide]
    passages: list[Passage]


def side_by_side(
    store: Store, trials: Sequence[tuple[str, EvidenceTrial]], most_characters: int, most_turns: int
) -> SideBySide:
    """`trials` are one or two, each with the name of its harness."""
    texts = [texts_of(store, trial.receipt) for _, trial in trials]
    sides = [
        TrialSide(
            name,
            trial,
            None if trial.outcome.kind in _OUTCOMES else trial.outcome.reward / ONE,
            raw_value(trial.receipt),
            _trouble_text(trial),
            _usage_text(trial),
            {part: marked(text, other.get(part, ""), most_characters) for part, text in own.items()},
            list(files_of(store, trial.receipt)),
        )
        for (name, trial), own, other in zip(trials, texts, texts[::-1], strict=True)
    ]
    conversations = [conversation_of(store, trial.receipt) for _, trial in trials]
    return SideBySide(sides, list(_passages(conversations, most_characters, most_turns)))


def marked(text: str, other: str, most: int) -> MarkedText:
    shown, is_cut = shortened(text, most), len(text) > most
    if text.startswith("diff --git "):
        return MarkedText([], is_cut, patch_lines(shown))
    return MarkedText(_pieces(shown, shortened(other, most)), is_cut)


def patch_lines(patch: str) -> list[PatchLine]:
    """Where lines take the place of others, the words that changed are marked: a prompt's lines are long."""
    lines = _classed(patch)
    pieces: list[Pieces] = [[(False, line)] for _, line in lines]
    places = (place for place, (_, line) in enumerate(lines) if not line.startswith("\\ No newline"))
    runs = [(look, list(run)) for look, run in groupby(places, lambda place: lines[place][0])]
    for (look, removed), (next_look, added) in pairwise(runs):
        for pair in zip(removed, added, strict=False) if (look, next_look) == ("del", "add") else ():
            for own, other in (pair, pair[::-1]):
                line = lines[own][1]
                pieces[own] = [(False, line[0]), *_pieces(line[1:], lines[other][1][1:], few_words=0)]
    return [(look, own) for (look, _), own in zip(lines, pieces, strict=True)]


def _classed(patch: str) -> list[tuple[str, str]]:
    lines, in_hunk = [], False
    for line in patch.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            in_hunk = False
            lines.append(("path", line.rpartition(" b/")[2]))
        elif in_hunk := in_hunk or line.startswith("@@ "):
            lines.append(({"+": "add", "-": "del", "@": "hunk"}.get(line[:1], ""), line))
        elif not line.startswith(("--- ", "+++ ")):
            lines.append(("hunk", line))
    return lines


def _pieces(text: str, other: str, few_words: int = _FEW_WORDS) -> Pieces:
    words, others = _WORD.findall(text), _WORD.findall(other)
    if text == other or not others or len(words) + len(others) > 2 * _MOST_WORDS:
        return [(False, text)]
    # In one order for both sides, so that their marks correspond.
    is_first = text < other
    stripped = [
        [word.rstrip() for word in side] for side in ((words, others) if is_first else (others, words))
    ]
    matcher = SequenceMatcher(None, stripped[0], stripped[1])
    if matcher.ratio() < _LEAST_LIKENESS and len(words) + len(others) > few_words:
        return [(False, text)]
    spans = (code[:3] if is_first else (code[0], code[3], code[4]) for code in matcher.get_opcodes())
    pieces = []
    for tag, start, end in spans:
        piece = "".join(words[start:end])
        differing = "" if tag == "equal" else piece.rstrip()
        pieces += [(True, differing), (False, piece[len(differing) :])]
    return [piece for piece in pieces if piece[1]] or [(False, text)]


def _passages(conversations: list[list[ConversationTurn]], most: int, most_turns: int) -> Iterator[Passage]:
    """The middle of a long conversation is left out."""
    left_out = max(map(len, conversations)) - most_turns
    if left_out <= 0:
        yield from _aligned(conversations, most)
        return
    half = most_turns // 2
    yield from _aligned([turns[:half] for turns in conversations], most)
    yield Passage([], left_out=left_out)
    yield from _aligned([turns[half:][-half:] for turns in conversations], most)


def _aligned(conversations: list[list[ConversationTurn]], most: int) -> Iterator[Passage]:
    if len(conversations) == 1:
        yield from (Passage([_marked_turns(turns, [], most)]) for turns in conversations if turns)
        return
    left, right = conversations
    for tag, start, end, other_start, other_end in SequenceMatcher(None, left, right).get_opcodes():
        own, other = left[start:end], right[other_start:other_end]
        if tag == "equal":
            yield Passage([_marked_turns(own, [], most)], shared=True)
        else:
            yield Passage([_marked_turns(own, other, most), _marked_turns(other, own, most)])


def _marked_turns(
    turns: list[ConversationTurn], others: list[ConversationTurn], most: int
) -> list[MarkedTurn]:
    """A part is compared with the one of its kind in the same place."""
    theirs = {
        (n, turn.role, part.kind): part.text for n, turn in enumerate(others) for part in turn.parts[::-1]
    }
    return [
        MarkedTurn(
            turn,
            [marked(*folded(one.text, theirs.get((n, turn.role, one.kind), "")), most) for one in turn.parts],
        )
        for n, turn in enumerate(turns)
    ]


def folded(text: str, other: str) -> tuple[str, str]:
    """Without the long runs of lines that both have: an agent's own prompt would hide the edited line."""
    if text > other:  # in one order for both sides, so that they fold alike
        return folded(other, text)[::-1]
    sides = text.splitlines(keepends=True), other.splitlines(keepends=True)
    if max(map(len, sides)) > _MOST_LINES:
        return text, other
    for start, other_start, size in SequenceMatcher(None, *sides, autojunk=False).get_matching_blocks()[::-1]:
        same = sides[0][start + _CONTEXT_LINES : start + size - _CONTEXT_LINES] if size else []
        if sum(map(len, same)) >= _LEAST_FOLDED:
            note = f"[… {count(len(same), 'line')}, the same in both …]\n"
            for lines, first in zip(sides, (start, other_start), strict=True):
                lines[first + _CONTEXT_LINES : first + size - _CONTEXT_LINES] = [note]
    return "".join(sides[0]), "".join(sides[1])


def _trouble_text(trial: EvidenceTrial) -> str:
    kind, ending = trial.outcome.kind, trial.receipt.ending
    if kind in _OUTCOMES:
        return _OUTCOMES[kind]
    code = f", exit code {trial.receipt.exit_code}" if ending == "crashed" and trial.receipt.exit_code else ""
    return joined(
        None if ending == "exited" else ending.replace("_", " ") + code,
        None if kind in ("scored", ending) else kind,
    )


def _usage_text(trial: EvidenceTrial) -> str:
    metrics = metrics_of(trial.receipt)
    if trial.receipt.goal:  # whose raw number stands in the heading
        metrics.pop("score", None)
    tokens, usd = tokens_of_trial(trial.receipt), usd_of_trial(trial.receipt)
    return joined(
        duration(trial.receipt.elapsed_ms / 1000),
        count(tokens, "token") if tokens else None,
        dollars(usd) if usd else None,
        metrics_text(metrics),
    )
