"""How a rule is checked, and how it changes the state."""

from msgspec.structs import replace

from rsistore.errors import Refused
from rsistore.records.base import short
from rsistore.rules.state import State, ordinal


def expect(actual: object, expected: object, what: str) -> None:
    if actual != expected:
        message = f"{what}: expected {expected!r:.300}, found {actual!r:.300}"
        raise Refused("protocol", message, "run `rsis verify`")


def expect_commit(state: State, commit: str) -> None:
    expect(state.commits.get(commit) is not None, True, f"a ledger entry for commit {short(commit)}")


def note_commit(state: State, commit: str) -> None:
    if state.commits.get(commit) is None:
        state.commits[commit] = state.summary.entries - 1
        state.commit_order[ordinal(state.summary.commits)] = commit
        update(state, commits=state.summary.commits + 1)


def update(state: State, **changes: object) -> None:
    state.summary = replace(state.summary, **changes)
