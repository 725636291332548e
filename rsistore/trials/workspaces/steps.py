"""What a trial does with its task's workspace: for the harness, and then for the verifier."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from rsistore.records.base import ONE
from rsistore.records.snapshots import Tree, Workspace
from rsistore.records.trials import Fault
from rsistore.sandboxes.base import Command, Exit
from rsistore.store.scratch import remove_folder
from rsistore.trials.harness_copies import SetupFailed
from rsistore.trials.running import RunningTrial
from rsistore.trials.workspaces.copies import WorkspaceCopies, WorkspaceCopy
from rsistore.workspaces.agent_files import AgentFiles
from rsistore.workspaces.changes import NO_CHANGE, ChangeFinder, ChangeTooLarge, apply_change
from rsistore.workspaces.protected import RowTests

NOT_FOUND = 127  # the shell's exit code for a program that it cannot find
_PROBE_SECONDS = 60


def run_harness(trial: RunningTrial, copies: WorkspaceCopies, command: Command) -> Exit:
    """Run the harness's command, and put what it changed in the workspace into the trial's result."""
    if not (workspace := trial.spec.task.workspace):
        return trial.sandbox.execute(command, trial.stop)
    patterns = trial.context.plan.harness.agent_files
    agent = AgentFiles(patterns, trial.context.source.get(trial.spec.tree, Tree)) if patterns else None
    try:
        with _fresh(trial, copies, workspace, agent) as copy:
            finder = ChangeFinder(copy.folder, copy.files)
            ended = trial.sandbox.execute(_given(command, copy), trial.stop)
            if ended.ending not in ("interrupted", "not_run"):
                change = finder.find().without(agent.covers) if agent else finder.find()
                trial.result.change = change if change != NO_CHANGE else None
            return ended
    except SetupFailed as failed:
        return _not_set_up(failed.ended)
    except ChangeTooLarge as error:
        return ended._replace(ending="output_limit", stderr=ended.stderr + f"\nrsis: {error}\n".encode())


def run_verifier(trial: RunningTrial, copies: WorkspaceCopies, command: Command) -> Exit:
    """Run a verifier's command, with all of the change applied to a fresh copy."""
    if not (workspace := trial.spec.task.workspace):
        return trial.sandbox.execute(command, trial.stop)
    try:
        with _fresh(trial, copies, workspace) as copy:
            apply_change(trial.result.change or NO_CHANGE, copy.folder)
            return trial.sandbox.execute(_given(command, copy), trial.stop)
    except SetupFailed as failed:
        return _not_set_up(failed.ended)


def grade_by_tests(trial: RunningTrial, copies: WorkspaceCopies) -> None:
    """The first line of the feedback quotes no test, so a proposer may be shown it."""
    result, tests, workspace = trial.result, RowTests.of(trial.task), trial.spec.task.workspace
    assert workspace
    change = result.change or NO_CHANGE
    try:
        ended = copies.run_tests(workspace, tests, change, trial.scratch / "tested", trial.stop)
    except SetupFailed as failed:
        ended = _not_set_up(failed.ended)
    log = ended.stderr.decode(errors="replace")
    if ended.ending == "interrupted":
        return
    if fault := ended.fault or (ended.code == NOT_FOUND and _missing_program(trial, tests)):
        result.faults.append(Fault("verifier", f"the tests could not be run: {fault}"))
        result.feedback = log
    else:
        result.reward = ONE * (ended.ending == "exited")
        verdict = {"exited": "passed", "timeout": f"took over {tests.timeout:g} s"}.get(
            ended.ending, "failed"
        )
        undone = sum(map(tests.is_protected, {*change.before, *change.after}))
        note = f"; changed tests and configuration were put back ({undone})" if undone else ""
        result.feedback = f"the tests {verdict}{note}\n{log}".rstrip()


@contextmanager
def _fresh(
    trial: RunningTrial, copies: WorkspaceCopies, workspace: Workspace, agent: AgentFiles | None = None
) -> Iterator[WorkspaceCopy]:
    folder = trial.scratch / "workspace"
    try:
        with copies.laid_out(
            workspace, str(trial.task.metadata.get("setup", "")), folder, trial.stop, agent
        ) as copy:
            yield copy
    finally:
        folder.unlink() if folder.is_symlink() or folder.is_file() else remove_folder(folder)


def _given(command: Command, copy: WorkspaceCopy) -> Command:
    return replace(
        command,
        workspace=copy.folder,
        readable=(*command.readable, *copy.readable),
    )


def _not_set_up(ended: Exit) -> Exit:
    if ended.ending == "interrupted":
        return ended
    fault = f"the task's `setup` failed: {ended.fault or ended.ending}"
    return ended._replace(ending="not_run", code=None, stdout=b"", fault=fault)


def _missing_program(trial: RunningTrial, tests: RowTests) -> str | None:
    """A change can make tests end with that code too, so the program is looked for where it has no say."""
    if program := re.match(r"\s*(?:(?!PATH=)\w+=\S*\s+)*([\w.+-]+)(?:\s|$)", tests.test):
        (empty := trial.scratch / "probe").mkdir()
        probe = Command(f"command -v {program[1]}", empty, _PROBE_SECONDS)
        if trial.sandbox.execute(probe, trial.stop).ending == "crashed":
            return f"`{program[1]}` is not on PATH in the sandbox"
    return None
