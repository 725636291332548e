"""A proposer that needs no model: it adds train tasks to a file of examples, failed ones first."""

import json
import random
from itertools import takewhile

from rsistore.errors import BadInput
from rsistore.proposers.base import (
    Draft,
    Proposer,
    ProposerContext,
    ProposerReply,
    ProposerTools,
    ProposerView,
    TrainTrial,
)
from rsistore.proposers.texts import is_writable

DEFAULT_FILE = "examples.jsonl"

_FEWEST = 8
_SHARE = 4  # by default a quarter of the train tasks at a time


class ExamplesProposer(Proposer):
    writes_code = False

    def __init__(self, context: ProposerContext) -> None:
        self._path, self._count = context.settings.path or DEFAULT_FILE, context.settings.count

    def propose(self, view: ProposerView, tools: ProposerTools) -> ProposerReply:
        if not (is_writable(view, self._path) and view.may_edit(self._path)):
            message = f"`proposer.path` names {self._path}, which is no editable file of the harness"
            raise BadInput("config", message, "give its path inside the harness, and see `harness.editable`")
        added = [self._add(view, draft, view.seed + number) for number, draft in enumerate(view.drafts)]
        return ProposerReply(failure=None if any(added) else "no train task with a target is left to add")

    def _add(self, view: ProposerView, draft: Draft, seed: int) -> int:
        file = draft.harness / self._path
        before = file.read_bytes() if file.exists() else b""
        unused = [lesson for lesson in view.lessons if lesson.target and self._entry(lesson) not in before]
        random.Random(seed).shuffle(unused)
        unused.sort(key=lambda lesson: not lesson.failed)
        entries, room = [], view.room - 1
        for lesson in unused[: self._count or _batch(view)]:
            if len(entry := self._entry(lesson)) <= room:
                entries.append(entry)
                room -= len(entry)
        if entries:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(before + b"\n" * (before[-1:] not in b"\n") + b"".join(sorted(entries)))
            draft.hypothesis.write_text(f"add {len(entries)} train examples to {self._path}", "utf-8")
        return len(entries)

    def _entry(self, lesson: TrainTrial) -> bytes:
        if self._path.lower().endswith(".jsonl"):
            entry = json.dumps({"input": lesson.input, "target": lesson.target[0]}, ensure_ascii=False)
        else:
            entry = f"\nInput: {lesson.input.strip()}\nOutput: {lesson.target[0]}"
        return f"{entry}\n".encode(errors="replace")


def _batch(view: ProposerView) -> int:
    """It grows with each discard, since a gain that was too small to show may show in a larger batch."""
    misses = list(takewhile(lambda attempt: attempt.verdict != "keep", reversed(view.attempts)))
    return max(_FEWEST, len(view.lessons) // _SHARE) * (1 + len(misses))
