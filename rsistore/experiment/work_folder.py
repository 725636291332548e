"""Between the work folder and the store: commit, attach and restore."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rsistore import limits
from rsistore.errors import BadInput
from rsistore.experiment import results
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve_commit, tree_of
from rsistore.ledger.writer import now_ms
from rsistore.records import events
from rsistore.records.base import record_id
from rsistore.records.snapshots import Commit, File, Tree
from rsistore.store.files import hash_file
from rsistore.store.folders import Found, Selection, find_files
from rsistore.store.ignores import repository_of
from rsistore.store.scratch import remove_folder
from rsistore.store.snapshots import check_out, hash_tree, store_tree, store_work


def commit(experiment: Experiment, message: str) -> results.CommitResult:
    config = experiment.config()
    secrets = experiment.secrets(config)

    def files_to_commit(history: History | None) -> dict[str, Found]:
        if files := experiment.harness_files(config, history):
            return files
        hint = "put the harness's files there, and check that .gitignore and `harness.exclude` leave them in"
        raise BadInput("file", f"the harness folder {config.harness.path} has no files", hint)

    if not experiment.folder.exists():
        files_to_commit(None)  # so that a first commit which is refused leaves no store
    with experiment.writing(create=True) as ledger:
        store, head = ledger.store, ledger.state.summary.head
        files = files_to_commit(ledger)
        tree_id, tree = store_work(store, files, secrets)
        if head and store.get(head, Commit).tree == tree_id:
            store.commit()  # what was learnt of the files' stamps
            return results.CommitResult(head, tree_id, [], len(files))
        changed = tree.changed_paths(tree_of(ledger, head) if head else Tree({}))
        revision = _git_revision(experiment.path(config.harness.path))
        new = Commit(tree_id, (head,) if head else (), secrets.mask_text(message.strip()), now_ms(), revision)
        ledger.append(events.Committed(store.put(new), moves_head=True))
        return results.CommitResult(record_id(new), tree_id, changed, len(files))


def uncommitted(experiment: Experiment, history: History) -> list[str]:
    head = history.state.summary.head
    work = hash_tree(experiment.harness_files(experiment.config(), history), history.store)
    return work.changed_paths(tree_of(history, head) if head else Tree({}))


def attach(experiment: Experiment, path: Path, rev: str = "HEAD") -> results.AttachResult:
    config = experiment.config()
    task_files, real = experiment.task_files(config), path.resolve()
    if not path.exists():
        raise BadInput("file", f"{path} does not exist", "give a file or a folder")
    for task_file in task_files:
        if task_file.is_relative_to(real) or real.is_relative_to(task_file):
            hint = "task files stay out of the store, since they hold the sealed tasks"
            raise BadInput("task_file", f"{path} is or holds the tasks of a suite", hint)
    private = (
        experiment.home.resolve(),
        experiment.path(config.harness.env_file),
        experiment.folder.resolve(),
    )
    if path.name.startswith(".env") or any(real.is_relative_to(place) for place in private):
        raise BadInput("secret", f"{path} holds keys, or is the store itself", "attach something else")
    selection = Selection(
        frozenset(private),
        task_files=task_files,
        max_files=limits.ATTACHED_FILES,
        max_bytes=None,
        hint="attach less at once",
    )
    if not (files := find_files(path, selection)):
        raise BadInput("file", f"{path} has no files", "give a file, or a folder with some")
    lead = f"{real.name}/" if real.is_dir() and real.name else ""
    with experiment.writing() as ledger:
        target = resolve_commit(ledger, rev)
        named = {lead + name: file for name, file in files.items()}
        tree = store_tree(ledger.store, named, experiment.secrets(config))
        if tree not in ledger.state.attachments.below(f"{target}/"):
            ledger.append(events.Attached(target, tree))
    return results.AttachResult(target, tree, len(files), sum(file.size for file in files.values()))


def restore_to(experiment: Experiment, rev: str, folder: Path) -> results.RestoreResult:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput("file", f"{folder} is not an empty folder", "give a new or empty one")
    with experiment.reading() as history:
        source = resolve_commit(history, rev)
        tree = tree_of(history, source)
        check_out(history.store, tree, folder)
    return results.RestoreResult(source, str(folder), sorted(tree.files), None)


def restore(experiment: Experiment, rev: str) -> results.RestoreResult:
    """Make the work folder match a commit, which becomes HEAD so that the next commit descends from it.

    Work that no commit holds is committed on the side first.
    """
    config = experiment.config()
    folder, saved = experiment.path(config.harness.path), None
    with experiment.writing() as ledger:
        store, source = ledger.store, resolve_commit(ledger, rev)
        files = experiment.harness_files(config, ledger) if folder.exists() else {}
        work, wanted = hash_tree(files, store), tree_of(ledger, source)
        changed = work.changed_paths(wanted)
        for name in wanted.files.keys() - files.keys():
            _check_room(folder, name, wanted.files[name], files)
        if changed and files and not _is_committed(ledger, record_id(work)):
            head = ledger.state.summary.head or source
            tree = store_tree(store, files, experiment.secrets(config))
            saved = store.put(
                Commit(tree, (head,), f"uncommitted work, saved by `rsis restore {rev}`", now_ms())
            )
            ledger.append(events.Committed(saved, moves_head=False))
        for name in changed:
            if name not in wanted.files:
                _remove(folder, name)
        for name in changed:
            if name in wanted.files and _is_folder(folder / name):
                remove_folder(folder / name)
        check_out(store, wanted, folder, [name for name in changed if name in wanted.files])
        if source != ledger.state.summary.head:
            ledger.append(events.Committed(source, moves_head=True))
    return results.RestoreResult(source, config.harness.path, changed, saved)


def _is_committed(history: History, tree: str) -> bool:
    """A stored tree may be only an attachment, or what a killed command left."""
    store = history.store
    if tree not in store:
        return False
    head = history.state.summary.head
    if head and store.get(head, Commit).tree == tree:
        return True
    return any(store.get(one, Commit).tree == tree for one in history.state.commit_order.below())


def _check_room(folder: Path, name: str, wanted: File, tracked: Collection[str]) -> None:
    """Refuses to replace what a snapshot leaves out, since no commit could save it."""
    path = folder / name
    below = path.rglob("*") if _is_folder(path) else ()
    for other in (path, *below, *(folder / parent for parent in Path(name).parents[:-1])):
        inner = other.relative_to(folder)
        if _is_folder(other) or not os.path.lexists(other):
            continue
        same = other == path and path.is_file() and hash_file(path)[0] == wanted.blob
        if not (same or inner.as_posix() in tracked or "__pycache__" in inner.parts):
            message = f"{other} is in the way, and snapshots leave it out, so it could not be saved"
            raise BadInput("file", message, "move it away, or restore into another folder with `--to DIR`")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink()
    with suppress(OSError):
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _git_revision(folder: Path) -> str | None:
    if not repository_of(folder):
        return None
    import subprocess

    try:
        asked = subprocess.run(
            ["git", "rev-parse", "-q", "--verify", "HEAD"], cwd=folder, capture_output=True, text=True
        )
    except FileNotFoundError:
        return None
    return asked.stdout.strip() or None
