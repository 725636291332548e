"""Commands in any order, against a model that fits on a page. The numbers are those of rules/protocol.py."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from hypothesis.strategies import booleans, integers, sampled_from

from rsistore.ledger.reader import reading
from support.cli import COUNTING_HARNESS, Project
from support.faults import INDEX, SPLITS, amount, entries_of, events_of, task_rows

# What a harness scores on validation and on the holdout. The tasks are numbered in the order of the splits.
SEALED = range(SPLITS["train"] + SPLITS["validation"], sum(SPLITS.values()))
HARNESSES = {
    "weak": (
        f'read n w; [ "$n" -ge {SEALED.start} ] && [ "$n" -lt {SEALED.start + 3} ] && echo "$n"; :',
        0,
        0.5,
    ),
    "broken": ("exit 1", 0, 0),
    "overfit": (f'read n w; [ "$n" -lt {SEALED.start} ] && echo "$n"; :', 1, 0),
    "strong": (COUNTING_HARNESS, 1, 1),
}


class Campaign(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.project = Project(self.folder / "experiment", self.folder / "home")
        config = '[harness]\nrun = ". ./answer.sh"\n[suites.count]\ntasks = "tasks.jsonl"\n'
        self.project.write({"rsis.toml": config, "tasks.jsonl": task_rows(), "harness/knows": "999\n"})
        self.commits, self.verdicts, self.entries = {}, {}, []
        self.frozen = self.spent = self.selected = None
        self.commit("weak")
        self.baseline = self.last_kept = self.head
        self.project.run("start")
        shutil.copytree(self.project.root, self.folder / "backup")

    def teardown(self):
        shutil.rmtree(self.folder)

    def refused(self, *arguments):
        before = entries_of(self.project)
        self.project.run(*arguments, code=3)
        assert entries_of(self.project) == before

    @rule(name=sampled_from(sorted(HARNESSES)))
    def commit(self, name):
        self.head = self.project.commit(name, {"answer.sh": HARNESSES[name][0]})
        self.commits[self.head] = name

    @rule(dirty=booleans())
    def judge(self, dirty):
        if self.frozen:
            return self.refused("judge")  # 6
        if dirty:
            self.project.write({"harness/answer.sh": HARNESSES["strong"][0]})  # 1: the stored tree runs
        pair, trials = (
            (self.commits[self.last_kept], self.commits[self.head]),
            self.project.json("status")["trials"],
        )
        judged = self.project.json("judge")
        if pair[0] == pair[1] or pair in self.verdicts:  # 5
            assert self.project.json("status")["trials"] == trials
            assert pair[0] == pair[1] or judged["decision"] == self.verdicts[pair]
            return None
        self.verdicts[pair] = judged["decision"]
        gains = HARNESSES[pair[1]][1] > HARNESSES[pair[0]][1]
        assert (judged["verdict"] == "keep") == gains
        self.last_kept = self.head if gains else self.last_kept
        return None

    @rule(name=sampled_from(["overfit", "strong"]))
    def try_a_better_one(self, name):
        self.commit(name)
        self.judge(dirty=False)

    @precondition(lambda self: not self.frozen)
    @rule()
    def change_the_plan(self):
        self.project.edit("tasks.jsonl", '"target": "3"', '"target": "three"')
        for command in ("judge", "freeze", "amend"):
            self.refused(command)  # 4
        self.project.edit("tasks.jsonl", '"target": "three"', '"target": "3"')

    @precondition(lambda self: len(self.entries) > 8)
    @rule()
    def freeze(self):
        if not self.spent:
            self.project.run("freeze")
            self.frozen = self.last_kept

    @rule()
    def holdout(self):
        if self.spent or not self.frozen:
            return self.refused("holdout", "--once")  # 7
        report, self.spent = self.project.json("holdout", "--once"), True
        before, after = (HARNESSES[self.commits[arm]][2] for arm in (self.baseline, self.frozen))
        assert (report["suites"]["count"]["baseline"], report["suites"]["count"]["candidate"]) == (
            before,
            after,
        )
        assert report["selected"] == (self.baseline if after < before else self.frozen)  # 9
        return None

    @precondition(lambda self: self.spent)
    @rule(new_store=booleans())
    def try_again_elsewhere(self, new_store):
        copy = Project(shutil.copytree(self.folder / "backup", self.folder / "copy"), self.project.home)
        if new_store:
            shutil.rmtree(copy.root / ".rsis")
            copy.run("commit", "-m", "afresh")
        else:
            assert copy.json("verify", code=5)["witness"] == "behind"
        steps = [("start",), ("freeze",), ("holdout", "--once")]
        assert [copy.run(*step, code=None).returncode for step in steps][-1] in (3, 5)  # 8
        assert not copy.json("status")["refs"]["holdout_consumed"]
        shutil.rmtree(copy.root)

    @rule(how=sampled_from(["gc", "repair", "delete the index"]))
    def upkeep(self, how):
        if how == "delete the index":
            shutil.rmtree(self.project.root / INDEX, ignore_errors=True)  # 2: all follows from the entries
        else:
            self.project.run(how)

    @rule(place=integers(0, 99))
    def read_an_old_commit(self, place):
        commit, name = list(self.commits.items())[place % len(self.commits)]
        assert self.project.run("cat", f"{commit}:answer.sh").stdout == HARNESSES[name][0]  # 1

    @rule()
    def verify_as_owner_and_stranger(self):
        assert self.project.json("verify")["ok"]
        found = Project(self.project.root, self.folder / "stranger").json("verify", code=5)
        assert (found["intact"], found["trusted"]) == (True, False)  # 10

    @invariant()
    def the_store_agrees(self):
        entries = entries_of(self.project)
        assert entries[: len(self.entries)] == self.entries  # 2
        self.entries, refs = entries, {}
        for sign_off in filter(None, (getattr(event, "sign_off", None) for event in events_of(self.project))):
            assert sign_off.old == refs.get(sign_off.ref)  # 3
            refs[sign_off.ref] = sign_off.new
        assert {ref: new for ref, new in self.project.json("status")["refs"].items() if new} == refs
        assert (refs["last_kept"], refs.get("frozen_candidate")) == (self.last_kept, self.frozen)
        assert ("holdout_consumed" in refs) == bool(self.spent)
        with reading(self.project.root / ".rsis") as history:
            stored = (
                history.store.read(found, history.store.kind_of(found))
                for found in history.store.starting_with("")
            )
            assert any(f'"{SEALED.start} pears"'.encode() in data for data in stored) == bool(self.spent)  # 6


@pytest.mark.slow
class TestCampaign(seed(1)(Campaign).TestCase):
    settings = settings(
        max_examples=amount(3, 40),
        stateful_step_count=amount(25, 40),
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
