"""The arms of an attribution: the candidate with modules put back to H0, each tried on train first."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from msgspec.structs import replace

from rsistore.campaign.execution.driver import swept
from rsistore.campaign.execution.session import Session
from rsistore.campaign.search.prechecks import precheck
from rsistore.errors import BadInput
from rsistore.gates.base import Outcome
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.records.events import Committed
from rsistore.records.plans import RUN
from rsistore.records.settings import ProposerSettings
from rsistore.records.snapshots import Commit
from rsistore.rules import protocol
from rsistore.rules.analyses import HYBRID_CHECK, hybrid_check_of, hybrid_tree, paths_of, works

MOST_MODULES = 12
UNNAMED = "other"

Modules = dict[str, tuple[str, ...]]


def changed_modules(history: History, patterns: Mapping[str, Sequence[str]]) -> Modules:
    """The files that the search changed, by module. Without patterns, each top file or folder is one."""
    from pathspec import GitIgnoreSpec

    campaign = protocol.started(history.state)
    baseline, candidate = tree_of(history, campaign.baseline), tree_of(history, campaign.last_kept)
    try:
        specs = {name: GitIgnoreSpec.from_lines(lines) for name, lines in patterns.items()}
    except (ValueError, re.error) as error:
        raise BadInput("usage", f"--module: {error}", "write patterns as in .gitignore") from error
    for name, spec in specs.items():
        if not any(map(spec.match_file, baseline.files | candidate.files)):
            hint = "write patterns as in .gitignore, from the top of the harness's folder"
            raise BadInput("usage", f"the module {name} matches no file of the harness", hint)
    modules = defaultdict(list)
    for path in candidate.changed_paths(baseline):
        names = [name for name, spec in specs.items() if spec.match_file(path)]
        if len(names) > 1:
            raise BadInput("usage", f"{path} is in both {names[0]} and {names[1]}", "give a file one module")
        modules[names[0] if names else UNNAMED if specs else path.partition("/")[0]].append(path)
    if len(modules) > MOST_MODULES:
        message = f"the search changed {len(modules)} modules, and an attribution takes {MOST_MODULES}"
        raise BadInput("usage", message, "group the files with `--module NAME=PATTERN`")
    return {name: tuple(paths) for name, paths in sorted(modules.items())}


def most_hybrids(modules: Modules) -> int:
    """Each module alone, and each pair of them."""
    return len(modules) * (len(modules) + 1) // 2


def hybrids_of(session: Session, modules: Modules) -> dict[tuple[str, ...], str | None]:
    """Each hybrid's commit, or None for a module that cannot go back alone.

    Two modules also go back together if that mends such a module, or if each lowered the score on train:
    then the gain may need both.
    """
    maker = _Maker(session, modules)
    alone = {name: maker.tried((name,)) for name in modules}
    found: dict[tuple[str, ...], str | None] = {
        (name,): tried.commit if tried else None for name, tried in alone.items()
    }
    lowering = [name for name, tried in alone.items() if tried and tried.lowers]
    for pair in combinations(lowering, 2):
        if tried := maker.tried(pair):
            found[pair] = tried.commit
    for broken in (name for name, tried in alone.items() if not tried):
        for pair in (pair for pair in combinations(modules, 2) if broken in pair):
            if tried := maker.tried(pair):
                found[pair] = tried.commit
                break
    return found


class _Tried(NamedTuple):
    commit: str
    lowers: bool


class _Maker:
    def __init__(self, session: Session, modules: Modules) -> None:
        self._session, self._modules, self._ledger = session, modules, session.ledger
        self._campaign = protocol.started(session.ledger.state)
        self._usual = self._train_outcomes(self._campaign.last_kept)

    def tried(self, names: tuple[str, ...]) -> _Tried | None:
        """None if the hybrid does not work."""
        session, commit = self._session, self._commit(names)
        if not commit:
            return None
        checks = replace(session.terms.proposer or ProposerSettings(), smoke=False)
        is_new = commit != self._campaign.baseline
        if is_new and precheck(session, commit, checks):
            return None
        outcomes = self._train_outcomes(commit)
        if is_new and not works(outcomes, self._usual):
            return None
        return _Tried(commit, sum(one.reward for one in outcomes) < sum(one.reward for one in self._usual))

    def _commit(self, names: tuple[str, ...]) -> str | None:
        ledger, campaign, store = self._ledger, self._campaign, self._ledger.store
        baseline, candidate = tree_of(ledger, campaign.baseline), tree_of(ledger, campaign.last_kept)
        tree = hybrid_tree(baseline, candidate, paths_of(self._modules, names))
        if tree == baseline:
            return campaign.baseline
        if tree.unsafe_paths():  # a file and a folder would have the same name
            return None
        # It takes the candidate's time, so that a freeze which is run again makes the same commit.
        message, time_ms = (
            f"put {' and '.join(names)} back to H0",
            store.get(campaign.last_kept, Commit).time_ms,
        )
        commit = store.put(Commit(store.put(tree), (campaign.last_kept,), message, time_ms))
        if ledger.state.commits.get(commit) is None:
            ledger.append(Committed(commit, moves_head=False))
        return commit

    def _train_outcomes(self, commit: str) -> list[Outcome]:
        session, store = self._session, self._ledger.store
        swept(session, session.ask(RUN, [commit]), HYBRID_CHECK)
        return (
            hybrid_check_of(self._ledger.state, self._campaign, store.get(commit, Commit).tree, store) or []
        )
