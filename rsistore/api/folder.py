"""Writing an `Experiment`'s folder, or finding that it already says the same."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from rsistore.api.arguments import ParsedArguments
from rsistore.api.sources import attach_run
from rsistore.campaign.harness_sources import HarnessSource, files_of
from rsistore.campaign.planning.planner import Planner
from rsistore.campaign.planning.start import amend
from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import Refused
from rsistore.experiment import assembly, budget, work_folder
from rsistore.experiment.handle import Experiment
from rsistore.ledger.revisions import tree_of
from rsistore.rules import protocol
from rsistore.store.folders import Found
from rsistore.store.snapshots import hash_tree

_NEW_FOLDER = "give the arguments that it began with, or a new folder"


def set_up(experiment: Experiment, parsed: ParsedArguments, baseline: HarnessSource) -> None:
    root = experiment.root
    assembly.check_own_folder(root)
    config = parsed.with_files_in(root)
    if config.harness.env_file == ".env":  # the plan must not depend on where Python was started
        config = replace(config, harness=replace(config.harness, env_file=os.path.relpath(root / ".env")))
    text = assembly.config_text(config, Path.cwd(), root).encode()
    with _written(root, {CONFIG_FILE: text, **parsed.files}):
        config = experiment.config()
        secrets = experiment.secrets(config)
        secrets.guard("the settings")(text)
        [files] = files_of([baseline], experiment, config, root)
        if assembly.has_started(experiment):
            return _carry_on(experiment, files, baseline)
        budget.terms_of(config)
        Planner(experiment, config).draft(None)
        with experiment.writing(create=True) as ledger:
            commit = assembly.commit_files(ledger, files, "baseline", secrets, moves_head=True)
        work_folder.restore(experiment, commit)
        return attach_run(experiment, parsed.functions, commit)


def _carry_on(experiment: Experiment, baseline: dict[str, Found], source: HarnessSource) -> None:
    with experiment.reading() as history:
        pinned = tree_of(history, protocol.started(history.state).baseline)
    if changed := hash_tree(baseline).changed_paths(pinned):
        [earlier] = files_of([source], experiment, experiment.config(), experiment.root, first_release=True)
        changed = changed if hash_tree(earlier) != pinned else []
    if changed:
        message = f"the experiment began with another baseline: {changed[0]} differs"
        raise Refused("plan_changed", message, f"pass a new version to `judge`; or {_NEW_FOLDER}")
    try:
        amend(experiment)
    except Refused as refused:
        if refused.kind == "plan_changed":
            refused.hint = _NEW_FOLDER
        raise


@contextmanager
def _written(root: Path, files: Mapping[str, bytes]) -> Iterator[None]:
    """Arguments that turn out to be wrong leave the folder as it was."""
    was_there, is_new = root.exists(), not (root / CONFIG_FILE).exists()
    before = {name: (root / name).read_bytes() for name in files if (root / name).exists()}
    try:
        assembly.write_files(root, files)
        yield
    except BaseException:
        if is_new:  # so it was empty
            shutil.rmtree(root, ignore_errors=True)
            if was_there:
                root.mkdir()
        assembly.write_files(root, before)
        raise
