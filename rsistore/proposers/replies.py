"""The files in a model's reply: their exact text, or a refusal to guess."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_THOUGHTS = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?</\1>", re.DOTALL)
_OPENING = re.compile(r"""^[ \t]*<file path=["']([^"'\n]+)["']>[ \t]*\r?\n?""", re.MULTILINE)
_CLOSING = "</file>"
_HYPOTHESIS = re.compile(r"<hypothesis>(.*?)</hypothesis>", re.DOTALL)
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([^`]*)")


class Unreadable(Exception):
    """The message says what is wrong with the reply."""


class FileEdit(NamedTuple):
    hypothesis: str
    files: dict[str, str]


class _Block(NamedTuple):
    before: str
    text: str
    after: str


def read_edit(reply: str, editable: Sequence[str]) -> FileEdit:
    """Files stand in <file> tags. If only one can be edited, one fenced block will do as well."""
    reply = _THOUGHTS.sub("", reply)
    if re.match(r"\s*<(think|thinking|reasoning)>", reply):
        raise Unreadable("the reply ends inside its reasoning")
    lead, *tagged = _OPENING.split(reply)
    if tagged:
        paths, bodies = tagged[::2], tagged[1::2]
        if len(set(paths)) < len(paths):
            raise Unreadable("the reply gives one file twice")
        files = {path: _body(path, body) for path, body in zip(paths, bodies, strict=True)}
        return FileEdit(_hypothesis(lead, bodies[-1].rpartition(_CLOSING)[2]), files)
    if len(editable) != 1 or not (block := _only_block(reply)):
        raise Unreadable("the reply holds no file")
    return FileEdit(_hypothesis(block.before, block.after), {editable[0]: block.text})


def _hypothesis(before: str, after: str) -> str:
    found = _HYPOTHESIS.search(before) or _HYPOTHESIS.search(after)
    return (found[1] if found else before).strip()


def _body(path: str, tagged: str) -> str:
    text, closing, _ = tagged.rpartition(_CLOSING)
    if not closing:
        raise Unreadable(f"the reply never closes {path}")
    # Models fence code out of habit. In Markdown a fence may be meant, so there it stays.
    fenced = not path.lower().endswith(".md") and _FENCE.match(text)
    block = _only_block(text) if fenced else None
    return block.text if block and not block.after.strip() else text


def _only_block(text: str) -> _Block | None:
    """A fence with a label opens a block, also inside another. A bare one closes the innermost."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    open_fences: list[str] = []
    edges: list[int] = []
    for number, line in enumerate(lines):
        if not (fence := _FENCE.fullmatch(line.rstrip())):
            continue
        marks, label = fence.groups()
        if not open_fences:
            edges.append(number)
            open_fences.append(marks)
        elif marks.startswith(open_fences[0]):  # any other is only text
            if label:
                open_fences.append(marks)
            elif open_fences.pop() and not open_fences:
                edges.append(number)
    if open_fences:
        raise Unreadable("a fence in the reply is never closed")
    if len(edges) > 2:
        raise Unreadable("the reply has several fenced blocks, and does not say which is the file")
    if not edges:
        return None
    first, last = edges
    return _Block("".join(lines[:first]), "".join(lines[first + 1 : last]), "".join(lines[last + 1 :]))
