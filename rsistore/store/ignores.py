"""What Git leaves out of a folder: by Git's own word, or by the patterns of .gitignore files."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

# Given a path and whether it is a folder: True if it is ignored, False if taken back, None if not named.
Matcher = Callable[[str, bool], bool | None]
Listing = dict[str, "Listing"]  # the names in a folder, each with the names below it

_BOM = b"\xef\xbb\xbf"
# A Git hook sets these, for the folder in which it starts.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Ignore(NamedTuple):
    """Patterns that apply below one folder. `lead` is the path from there to the folder being walked."""

    lead: str
    matcher: Matcher

    def below(self, name: str) -> "Ignore":
        return Ignore(f"{self.lead}{name}/", self.matcher)


def is_ignored(name: str, is_folder: bool, ignores: Sequence[Ignore]) -> bool:
    """As in Git, the nearest file that names the path decides."""
    for lead, matcher in reversed(ignores):
        if (opinion := matcher(lead + name, is_folder)) is not None:
            return opinion
    return False


def git_matcher(text: bytes) -> Matcher:
    """The last pattern that matches the path itself decides. As in Git, a malformed one matches nothing."""
    from dulwich.ignore import Pattern, read_ignore_patterns
    from dulwich.wildmatch import MalformedPattern

    patterns = []
    for line in read_ignore_patterns(BytesIO(text.removeprefix(_BOM))):
        with suppress(MalformedPattern):
            patterns.append(Pattern(_respelled(line)))
    patterns.reverse()

    def matcher(path: str, is_folder: bool) -> bool | None:
        name = os.fsencode(path)
        return next((pattern.is_exclude for pattern in patterns if pattern.matches(name, is_folder)), None)

    return matcher


def _respelled(line: bytes) -> bytes:
    """Where dulwich would differ, Git reads `\\/` as `/` and `***` as `**`, and `a//` matches nothing."""
    line = re.sub(rb"(?<=[^\\!])\\/(?=.)", b"/", line)
    return b"" if line.endswith(b"//") else re.sub(rb"(^!?|/)\*{3,}(?=/|$)", rb"\1**", line)


def first_release_matcher(text: bytes) -> Matcher:
    """It differs from Git's on some negations. Campaigns that it began still need it."""
    from pathspec import GitIgnoreSpec

    try:
        patterns = GitIgnoreSpec.from_lines(text.decode("utf-8-sig", "replace").splitlines())
    except (ValueError, re.error):  # it refused such a file, so none of its campaigns began with one
        return git_matcher(text)
    return lambda path, is_folder: patterns.check_file(path + "/" * is_folder).include


def path_matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether a file, or a folder above it, matches these gitignore patterns."""
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns).match_file


def read_ignore(folder: Path, matcher_of: Callable[[bytes], Matcher], lead: str = "") -> list[Ignore]:
    file = folder / ".gitignore"
    return [Ignore(lead, matcher_of(file.read_bytes()))] if file.is_file() else []


def inherited_ignores(root: Path, top: Path | None, matcher_of: Callable[[bytes], Matcher]) -> list[Ignore]:
    """Those of the folders from `top` down to `root`, without the latter."""
    above = [folder for folder in reversed(root.parents) if top and folder.is_relative_to(top)]
    ignores = [one for up in above for one in read_ignore(up, matcher_of, f"{root.relative_to(up)}/")]
    # An experiment in a folder that Git ignores as a whole still has a harness.
    return [
        ignore
        for ignore in ignores
        if not any(ignore.matcher(str(up), True) for up in Path(ignore.lead, "_").parents[:-1])
    ]


def repository_of(folder: Path) -> Path | None:
    return next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)


def listed_by_git(folder: str) -> Listing | None:
    """None if Git is not installed, refuses the repository, or ignores all that is in the folder."""
    import subprocess

    command = ["git", "-c", "core.fsmonitor=", "ls-files", "-co", "--exclude-standard", "-z"]
    environ = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        asked = subprocess.run(command, cwd=folder, env=environ, capture_output=True)
    except FileNotFoundError:
        return None
    paths = [path for path in os.fsdecode(asked.stdout).split("\0") if path not in ("", "./")]
    return listing_of(paths) if paths and not asked.returncode else None


def listing_of(paths: Iterable[str]) -> Listing:
    top: Listing = {}
    for path in paths:
        level = top
        for name in path.rstrip("/").split("/"):
            level = level.setdefault(name, {})
    return top
