"""A mined task's input, and the signs that it is unfair."""

import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Literal

from rsistore.gateway.meter import CallCost, Role
from rsistore.mining.commits import MinedCommit, lines_of
from rsistore.proposers.digests import cut
from rsistore.records.settings import ModelSettings
from rsistore.trials.models import Models
from rsistore.workspaces.git import GitFailed, git
from rsistore.workspaces.protected import is_configuration

Flag = Literal["vague", "unstated_names", "quotes_solution", "changes_configuration"]

_FEWEST_WORDS = 6
_SHORTEST_QUOTE = 24
_PATCH_CHARACTERS = 30_000
_MOST_NAMES = 20

_DEFINITION = re.compile(
    r"\b(?:def|class|function|func|fn|struct|enum|trait|interface|type|const)\s+([A-Za-z_]\w{2,})"
    r"|^(?:\w+[ *]+)*([A-Za-z_]\w{2,})\s*\([^;]*\)\s*\{"  # as in C, Java and the shell
)
_INSTRUCTIONS = """Write the task that a developer was given before they made the commit below.
Say what is wrong or missing, and how the program must behave afterwards. Someone who reads only your text
and the repository must be able to pass the new tests, so state each name, signature and message that
they rely on. Do not say how to make the change, quote none of its code, and do not mention the tests.
Reply with the task alone."""


def new_names(repository: Path, commit: MinedCommit) -> list[str]:
    """What the change defines and its tests use, though the repository had no such word before."""
    added = lines_of(commit.patch, "+")
    defined = {name for line in added for names in _DEFINITION.findall(line) for name in names}
    used = sorted(defined & set(re.findall(r"\w+", "\n".join(lines_of(commit.test_patch, "+")))))
    return [name for name in used[:_MOST_NAMES] if not _occurs(repository, commit.parent, name)]


def _occurs(repository: Path, commit: str, word: str) -> bool:
    try:
        git(repository, "grep", "-qwF", "-e", word, commit)
    except GitFailed:
        return False
    return True


def flags_of(statement: str, commit: MinedCommit, names: list[str]) -> list[Flag]:
    signs: dict[Flag, bool] = {
        "vague": len(statement.split()) < _FEWEST_WORDS,
        "unstated_names": not set(names) <= set(re.findall(r"\w+", statement)),
        "quotes_solution": _quotes(statement, commit),
        "changes_configuration": any(map(is_configuration, commit.protected)),
    }
    return [flag for flag, holds in signs.items() if holds]


def _quotes(statement: str, commit: MinedCommit) -> bool:
    """A definition's first line does not count, since the tests may rely on it."""
    new = set(lines_of(commit.patch, "+")) - {*lines_of(commit.patch, "-"), *lines_of(commit.patch, " ")}
    return any(
        len(line) >= _SHORTEST_QUOTE and line in statement for line in new if not _DEFINITION.search(line)
    )


def written_statement(
    models: Models,
    model: ModelSettings,
    commit: MinedCommit,
    names: list[str],
    should_stop: Callable[[], bool],
) -> str:
    """If the model twice quotes the change or says nothing, the commit's message stands."""
    sections = {
        "Message": commit.message,
        "Change": cut(commit.patch, _PATCH_CHARACTERS),
        "Tests": cut(commit.test_patch, _PATCH_CHARACTERS),
        "New names that the tests use": ", ".join(names),
    }
    shown = "\n\n".join(f"## {title}\n{text}" for title, text in sections.items() if text)
    messages = [{"role": "system", "content": _INSTRUCTIONS}, {"role": "user", "content": shown}]
    with closing(models.open(model, "proposer")[0]) as session:
        for _ in range(2):
            reply = session.complete(messages, should_stop)
            statement = reply.text.rpartition("</think>")[2].strip()
            if statement and reply.finish != "length" and not _quotes(statement, commit):
                return statement
    return commit.message


class NoBudget:
    """A meter for calls outside any campaign."""

    def reserve(self, role: Role, worst_case: CallCost) -> str:
        return "none"

    def settle(self, reservation: str, actual: CallCost | None) -> None: ...
