"""Reading the text files that users write."""

import json
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from rsistore.errors import BadInput
from rsistore.limits import size_text


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        message = f"cannot read {path}: {error.strerror}"
        raise BadInput("file", message, "check the path and its permissions") from error
    if len(data) > limit:
        message = f"{path.name} is larger than the limit of {size_text(limit)}"
        raise BadInput("too_large", message, "check that it is the right file, or make it smaller")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{path.name}, line {line}: the file is not UTF-8 text"
        raise BadInput("encoding", message, 'save it as UTF-8 (in Excel, as "CSV UTF-8")') from error


def folded(name: str) -> str:
    """One spelling for a key, column or choice: `Task ID` and `task-id` are `task_id`."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().replace("-", " ").split())


def quoted(text: str) -> str:
    """A user's text for a message: short, on one line, and with no control characters."""
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text[:60])
    return f'"{shown}…"' if len(text) > 60 else f'"{shown}"'


def nearest(typed: str, known: Iterable[str]) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(folded(typed[:100]), list(known), n=1, cutoff=0.7)), None)
