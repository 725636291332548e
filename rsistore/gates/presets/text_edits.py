"""The edits that `bounded` allows: whole-file replacements of prose, under the same front matter."""

import re
from collections.abc import Callable

from rsistore.records.snapshots import Tree

MOST_FILES = 2

_FRONT_MATTER = re.compile(r"\A\ufeff?(---|\+\+\+)[ \t]*\r?\n.*?^\1[ \t]*\r?$", re.DOTALL | re.MULTILINE)


def why_not_prose(before: Tree, after: Tree, read: Callable[[str], bytes]) -> str | None:
    changed = after.changed_paths(before)
    if len(changed) > MOST_FILES:
        return f"it changes {len(changed)} files, and may change {MOST_FILES}"
    for path in changed:
        old, new = before.files.get(path), after.files.get(path)
        if not (old and new):
            return f"it {'removes' if old else 'adds'} {path}"
        if (old.mode, new.mode) != ("file", "file"):
            return f"{path} is a link or an executable"
        if not path.lower().endswith((".md", ".txt")):
            return f"{path} is no .md or .txt file"
        try:
            texts = read(old.blob).decode(), read(new.blob).decode()
        except UnicodeDecodeError:
            return f"{path} is not UTF-8"
        if len({found[0] if (found := _FRONT_MATTER.match(text)) else "" for text in texts}) > 1:
            return f"it changes the front matter of {path}"
    return None
