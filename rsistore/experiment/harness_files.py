"""Which files of a folder are the harness."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from rsistore.config.keys import Config
from rsistore.experiment.outputs import without_outputs
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import tree_of
from rsistore.records.plans import Plan
from rsistore.store import stamps
from rsistore.store.folders import Found, Selection, find_files
from rsistore.store.ignores import repository_of


def harness_selection(
    folder: Path, root: Path, config: Config, omit: Iterable[Path], task_files: Sequence[Path]
) -> Selection:
    """Outside a repository, the .gitignore files from `root` down count."""
    top = repository_of(folder) or root
    exclude, only = config.harness.exclude, config.harness.agent_files
    return Selection(frozenset(omit), exclude, top, task_files, asks_git=True, only=only)


def find_harness(
    folder: Path, selection: Selection, history: History | None = None, *, all_editable: bool = False
) -> dict[str, Found]:
    """With `history`, what may not be edited stays as in H0, where the first release selected otherwise.

    Or every later candidate of its campaigns would be refused.
    """
    files = find_files(folder, selection)
    if selection.first_release:
        return files
    files = without_outputs(files, stamps.remembered(history.store)[1] if history else {})
    campaign = history.state.summary.campaign if history else None
    if all_editable or not (history and campaign) or campaign.holdout_decision:
        return files
    patterns = history.store.get(campaign.plan, Plan).harness.editable
    if "**" in patterns and not any(pattern.startswith("!") for pattern in patterns):
        return files
    baseline = tree_of(history, campaign.baseline).files
    if not (differing := files.keys() ^ baseline.keys()):
        return files
    from pathspec import GitIgnoreSpec

    editable = GitIgnoreSpec.from_lines(patterns)
    if fixed := [name for name in differing if not editable.match_file(name)]:
        earlier = find_files(folder, replace(selection, first_release=True))
        for name in fixed:
            if name in earlier and name in baseline:
                files[name] = earlier[name]
            elif name not in earlier and name not in baseline:
                del files[name]
    return files
