"""An output that the store holds, laid out again so that a verifier can grade it."""

from collections.abc import Mapping
from pathlib import Path

from rsistore.errors import Damaged
from rsistore.records.plans import TaskRef
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Receipt
from rsistore.store.files import file_chunks
from rsistore.store.secrets import MASK_START, unmask
from rsistore.store.snapshots import ObjectSource, check_out
from rsistore.trials.base import EnvironmentResult, TrialContext, TrialResult, TrialSpec
from rsistore.workspaces.changes import load_change


def grading_of(source: ObjectSource, receipt: Receipt, task: TaskRef) -> TrialSpec:
    """A trial that runs no harness: it grades the receipt's output with the verifier of the runner's plan.

    `task` is the task as that plan has it. It cannot be a Harbor task, whose container is not stored.
    """
    assert not task.files
    as_left = source.get(receipt.grades, Receipt) if receipt.grades else receipt  # before a verifier wrote
    return TrialSpec(receipt.tree, task, receipt.seed, stored=as_left)


def restore_output(context: TrialContext, stored: Receipt, result: TrialResult) -> None:
    """Fill in what the harness left. The values of its variables, which the store masks, are put back."""
    source = context.source
    result.ending, result.exit_code = stored.ending, stored.exit_code
    result.output = unmask(source.read(stored.output), context.passed) if stored.output else b""
    if stored.change:
        result.change = load_change(source, stored.change, context.passed)
    if stored.state:
        state = source.get(stored.state, Tree)
        if unsafe := state.unsafe_paths():
            raise Damaged("unsafe_path", f"a state holds the unsafe path {unsafe[0]!r:.200}")
        files = {path: unmask(source.read(file.blob), context.passed) for path, file in state.files.items()}
        result.environment = EnvironmentResult(files)
    if stored.files and result.files:
        tree = source.get(stored.files, Tree)
        check_out(source, tree, result.files)
        for name in tree.files if context.passed else ():
            _unmask_file(result.files / name, context.passed)


def _unmask_file(path: Path, values: Mapping[str, str]) -> None:
    seam = b""
    for chunk in file_chunks(path):
        if MASK_START in seam + chunk:
            path.write_bytes(unmask(path.read_bytes(), values))
            return
        seam = chunk[-len(MASK_START) :]
