"""What a REV names."""

import re

from rsistore.errors import BadInput
from rsistore.ledger.reader import History
from rsistore.records.base import Kind, short
from rsistore.records.snapshots import Commit, Tree

SHORTEST_PREFIX = 4

_ANCESTOR = re.compile(r"(.+?)(?:~(\d{0,9})|\^)")
_HINT = "a REV is HEAD, last_kept, frozen_candidate, selected, H0, H1…, an id's first characters, or REV~N"


def names_of(history: History) -> dict[str, str]:
    """Every name that is set, with its id."""
    summary = history.state.summary
    names = {"HEAD": summary.head}
    if campaign := summary.campaign:
        names |= {f"H{number}": commit for number, commit in enumerate(campaign.checkpoints)}
        names |= {
            "last_kept": campaign.last_kept,
            "frozen_candidate": campaign.frozen_candidate,
            "selected": campaign.selected,
            "holdout_consumed": campaign.holdout_decision or campaign.holdout_consumed,
        }
    return {name: named for name, named in names.items() if named}


def resolve(history: History, rev: str) -> str:
    """The id of any object."""
    if match := _ANCESTOR.fullmatch(rev):
        commit = resolve_commit(history, match[1])
        for _ in range(int(match[2] or 1)):
            if not (parents := history.store.get(commit, Commit).parents):
                raise BadInput("revision", f"{rev} goes back past the first commit", "see `rsis log`")
            commit = parents[0]
        return commit
    if named := {name.lower(): named for name, named in names_of(history).items()}.get(rev.lower()):
        return named
    if re.fullmatch(r"head|h\d+|last_kept|frozen_candidate|selected|holdout_consumed", rev.lower()):
        raise BadInput("revision", f"{rev} is not set yet", "see `rsis status`")
    is_prefix = re.fullmatch(f"[0-9a-f]{{{SHORTEST_PREFIX},64}}", rev.lower())
    found = history.store.starting_with(rev.lower()) if is_prefix else []
    commits = [match for match in found if history.store.kind_of(match) == Kind.COMMIT]
    if len(found) > 1 and len(commits) != 1:
        raise BadInput("revision", f"{rev} begins {len(found)} ids", "give more of the id")
    if not found:
        raise BadInput("revision", f"unknown revision {rev!r}", _HINT)
    return (commits or found)[0]


def resolve_commit(history: History, rev: str) -> str:
    campaign = history.state.summary.campaign
    if rev == "holdout_consumed" and campaign and campaign.holdout_consumed:
        return campaign.frozen_candidate or campaign.last_kept
    found = resolve(history, rev)
    if history.state.commits.get(found) is None:
        kind = history.store.kind_of(found)
        raise BadInput(
            "revision", f"{short(found)} is a {kind.label if kind else 'stray'}, not a commit", _HINT
        )
    return found


def tree_of(history: History, commit: str) -> Tree:
    return history.store.get(history.store.get(commit, Commit).tree, Tree)
