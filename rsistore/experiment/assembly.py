"""An experiment folder that is written from arguments, not by hand. Every command can then work on it."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from rsistore.config.keys import CONFIG_FILE, Config, ProposerConfig
from rsistore.config.loader import config_from
from rsistore.config.tables import as_written
from rsistore.errors import BadInput
from rsistore.experiment.handle import Experiment
from rsistore.ledger.writer import Ledger, now_ms
from rsistore.records import events
from rsistore.records.settings import EDITS_FOLDER
from rsistore.records.snapshots import Commit
from rsistore.store.folders import Found
from rsistore.store.secrets import Secrets
from rsistore.store.snapshots import store_tree

SUITE = "main"
HEADER = "# Written by rsistore from the arguments that it was given. Change those, not this file.\n\n"

Tables = dict[str, Any]


def merged(below: Mapping[str, Any], above: Mapping[str, Any]) -> Tables:
    tables = dict(below)
    for key, value in above.items():
        both = isinstance(value, Mapping) and isinstance(tables.get(key), Mapping)
        tables[key] = merged(tables[key], value) if both else value
    return tables


def setting(assignment: str) -> Tables:
    """`gate.alpha=0.01` as tables. A value that is not TOML is text."""
    key, equals, value = assignment.partition("=")
    for written in (value, json.dumps(value.strip(), ensure_ascii=False)) if equals else ():
        with suppress(ValueError, RecursionError):
            return tomllib.loads(f"{key}={written}")
    hint = "write a key of rsis.toml and its value, as in `harness.timeout=300`"
    raise BadInput("usage", f"{assignment!r} is not KEY=VALUE", hint)


def checked(tables: Mapping[str, Any]) -> Config:
    try:
        plain = msgspec.to_builtins(tables, enc_hook=os.fspath)
    except TypeError as error:
        hint = "use what rsis.toml can hold: text, numbers, lists and tables"
        raise BadInput("config", f"the settings cannot be stored: {error}", hint) from error
    return config_from(plain, "the settings")


def config_text(config: Config, written_in: Path, root: Path) -> str:
    """The rsis.toml for `root`, of settings whose paths start at `written_in`."""
    tables = as_written(config)

    def moved(path: str) -> str:
        keeps = os.path.isabs(path) or path.startswith("~") or "://" in path
        return path if keeps else os.path.relpath(written_in.resolve() / path, root.resolve())

    for table, key in _path_keys(tables, written_in):
        if key in table:
            table[key] = moved(table[key]) if isinstance(table[key], str) else list(map(moved, table[key]))
    return HEADER + tomli_w.dumps(tables)


def _path_keys(tables: Tables, written_in: Path) -> Iterator[tuple[Tables, str]]:
    yield from ((tables["harness"], key) for key in ("env_file", "dockerfile", "mounts"))
    yield tables["holdout"], "witness"
    if proposer := tables.get("proposer"):
        yield proposer, "mounts"
        if proposer["kind"] == "edits":  # for another kind, `path` is a file of the harness
            proposer.setdefault("path", EDITS_FOLDER)
            yield proposer, "path"
        # Under any other name than the default, the file would have to exist.
        if proposer["program"] != ProposerConfig().program or (written_in / proposer["program"]).exists():
            yield proposer, "program"
    for suite in tables["suites"].values():
        files = suite.get("tasks", {})
        yield from ((files, split) for split in files) if isinstance(files, dict) else [(suite, "tasks")]
        if isinstance(suite["verifier"], dict) and "use" not in suite["verifier"]:
            yield suite["verifier"], "path"
        yield suite.get("environment", {}), "path"


def check_own_folder(root: Path) -> None:
    """Only a folder that this module wrote may be written over."""
    config = root / CONFIG_FILE
    if config.is_file() and config.read_bytes().startswith(HEADER.encode()):
        return
    if config.exists():
        hint = "open it with `Experiment.open(folder)`, or give a new folder"
        raise BadInput("file", f"{root} has an {CONFIG_FILE} that was written by hand", hint)
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise BadInput("file", f"{root} is not an empty folder", "give a new or empty one")


def write_files(root: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = root / name
        if not (path.is_file() and path.read_bytes() == content):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def commit_files(
    ledger: Ledger,
    files: Mapping[str, Found],
    message: str,
    secrets: Secrets,
    *,
    git_revision: str | None = None,
    moves_head: bool,
) -> str:
    """The same files with the same message are the same commit, so that a script can be run again."""
    store, summary = ledger.store, ledger.state.summary
    tree, message = store_tree(store, files, secrets), secrets.mask_text(message.strip())
    known = (summary.head,) if moves_head else reversed(ledger.state.commit_order.below())
    for commit_id in filter(None, known):
        if ((commit := store.get(commit_id, Commit)).tree, commit.message) == (tree, message):
            return commit_id
    parent = summary.campaign.last_kept if summary.campaign else summary.head
    commit_id = store.put(Commit(tree, (parent,) if parent else (), message, now_ms(), git_revision))
    ledger.append(events.Committed(commit_id, moves_head=moves_head))
    return commit_id


def has_started(experiment: Experiment) -> bool:
    if not experiment.folder.is_dir():
        return False
    with experiment.writing(create=True) as ledger:  # which also mends a store that a kill left half made
        return ledger.state.summary.campaign is not None
