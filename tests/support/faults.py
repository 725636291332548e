"""An experiment just before each command that writes, and what must hold once that command was cut short."""

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from rsistore.audit.verify import verify
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_keys
from rsistore.ledger.reader import reading
from rsistore.ledger.revisions import resolve_commit, tree_of
from rsistore.queries.status import status
from support.cli import COUNTING_HARNESS, Project

PACK = Path(".rsis/packs/000001.pack")
INDEX = Path(".rsis/index")

SPLITS = {"train": 2, "validation": 24, "holdout": 6}

COMMANDS = {
    "commit": ("commit", "-m", "second"),
    "judge": ("judge", "--jobs", "2"),
    "loop": ("loop", "--rounds", "2", "--jobs", "2"),
    "holdout": ("holdout", "--once", "--jobs", "2"),
    "gc": ("gc",),
    "push": ("push", "../remote"),
    "redact": ("redact", "HEAD:leak.txt"),
    "repair": ("repair", "--from", "../remote"),
}


def amount(quick, full):
    """`make torture` takes the full amount."""
    return full if os.environ.get("RSIS_TORTURE") else quick


def task_rows(first=0):
    """The harness answers the tasks below `knows`, so with 0 it fails all and with 999 it passes all."""
    splits = [split for split, count in SPLITS.items() for _ in range(count)]
    rows = (
        {"input": f"{n} pears", "target": str(n), "split": split} for n, split in enumerate(splits, first)
    )
    return "".join(json.dumps(row) + "\n" for row in rows)


def started(folder):
    """A campaign whose harness notes each trial in folder/trials/log."""
    (folder / "trials").mkdir(parents=True)
    (folder / "trials" / "log").touch()
    project = Project(folder / "experiment", folder / "home")
    project.write(
        {
            "rsis.toml": '[harness]\nrun = ". ./answer.sh"\n[suites.count]\ntasks = "tasks.jsonl"\n'
            '[proposer]\nkind = "edits"\npath = "edits"\n',
            "tasks.jsonl": task_rows(),
            "edits/1-more/knows": "998\n",
            "edits/2-less/knows": "1\n",
        }
    )
    answer = f'{COUNTING_HARNESS}echo "$n" >>"{folder}/trials/log"\n'
    project.commit("baseline", {"answer.sh": answer, "knows": "0\n"})
    project.run("start")
    return project


def events_of(project):
    with reading(project.root / ".rsis") as history:
        return [history.entry(seq)[1].event for seq in range(history.state.summary.entries)]


def entries_of(project):
    with reading(project.root / ".rsis") as history:
        return history.state.entries.below()


class Progress(NamedTuple):
    entries: list[str]
    trials: int  # with those that a kill left unlisted
    holdout_consumed: bool


def progress_of(project):
    with reading(project.root / ".rsis") as history:
        summary = history.state.summary
        consumed = bool(summary.campaign.holdout_consumed)
        return Progress(history.state.entries.below(), summary.spent.trials, consumed)


def check_verifies(project):
    """In this process, since starting the command costs more than a small store's replay."""
    found = verify(project.root / ".rsis", project.home, own_keys(project.home))
    assert found.ok, found.problems
    return found


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


class Scene:
    """The witness knows a store by its folder, so every replay happens in the same one."""

    def __init__(self, folder, name):
        self.folder, self.name, self.command = folder / "live", name, COMMANDS[name]
        self.project = started(self.folder)
        self._prepare()
        self._saved = shutil.copytree(self.folder, folder / "saved")
        self._trials_before = self._trials()
        self.project.run(*self.command)
        self.expected, self.trials = self._result(), self._trials()
        self.reset()

    def reset(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self._saved, self.folder)
        self._reopening_is_untried = True

    def _prepare(self):
        project, name = self.project, self.name
        if name == "push":
            project.run(*self.command)
        project.write({"harness/knows": "999\n", "harness/leak.txt": "a leaked password\n"})
        if name == "loop":
            project.run("restore", "HEAD")
        elif name != "commit":
            project.run(*COMMANDS["commit"])
        if name not in ("commit", "judge", "loop"):
            project.run("judge")
            project.run("freeze")
        self.acknowledged = entries_of(project)
        if name == "repair":
            project.run(*COMMANDS["push"])
            flip(project.root / PACK, (project.root / PACK).stat().st_size // 2)

    def _trials(self):
        return len((self.folder / "trials" / "log").read_text().splitlines())

    def _result(self):
        """What the command came to, without the ids that depend on the time."""
        types = [type(event).__name__ for event in events_of(self.project)]
        result = {name: types.count(name) for name in ("Decided", "HoldoutOpened", "RoundEnded")}
        with reading(self.project.root / ".rsis") as history:
            for rev in ("HEAD", "last_kept", "selected"):
                knows = tree_of(history, resolve_commit(history, rev)).files["knows"]
                result[rev] = history.store.read(knows.blob)
        result["phase"] = status(Experiment(self.project.root, self.project.home, self.project.env)).phase
        result["redacted"] = check_verifies(self.project).redacted
        if self.name == "push":
            result["at the remote"] = self._cloned_entries()
        return result

    def _cloned_entries(self):
        shutil.rmtree(self.folder / "clone", ignore_errors=True)
        self.project.run("clone", "../remote", "../clone")
        return entries_of(Project(self.folder / "clone", self.project.home))

    def check_standing(self):
        """Whatever the moment, the store verifies and holds all that was acknowledged."""
        if self.name != "repair":
            check_verifies(self.project)
            assert entries_of(self.project)[: len(self.acknowledged)] == self.acknowledged
        if self.name == "push":
            cloned = self._cloned_entries()
            assert cloned == self.acknowledged[: len(cloned)]

    def check_finished(self):
        assert (result := self._result()) == self.expected, (result, self.expected)
        assert entries_of(self.project)[: len(self.acknowledged)] == self.acknowledged

    def next_command(self):
        """What a user would run to carry on."""
        if self.name == "holdout" and progress_of(self.project).holdout_consumed:
            if self._reopening_is_untried:  # the next kills find the attempt as open as this one did
                self._check_no_second_holdout()
                self._reopening_is_untried = False
            return "holdout", "--resume", "--jobs", "2"
        assert self.name != "holdout" or self._trials() == self._trials_before, "a trial ran unrecorded"
        return self.command

    def finish(self, *, repeated_trials=None):
        self.project.run(*self.next_command())
        self.check_end(repeated_trials)

    def check_end(self, repeated_trials):
        self.check_finished()
        if self.name == "holdout":
            self._check_no_second_holdout()
        assert repeated_trials is None or self._trials() <= self.trials + repeated_trials

    def _check_no_second_holdout(self):
        """Neither here, nor in a backup from before the attempt."""
        backup = shutil.copytree(self._saved / "experiment", self.folder / "backup")
        for project in (self.project, Project(backup, self.project.home)):
            assert project.run("holdout", "--once", code=None).returncode in (3, 5)
        assert not progress_of(Project(backup, self.project.home)).holdout_consumed
        shutil.rmtree(backup)
