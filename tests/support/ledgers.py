"""Signed ledgers that are written by hand, in memory, so that a test can end one with any entry.

A method in the past tense, such as `asked`, only builds its event. `add` and the methods in the imperative,
such as `ask`, append entries that the rules must accept.
"""

import os
from contextlib import closing

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from rsistore.audit.replay import Replay
from rsistore.ledger.signing import KeySigner
from rsistore.records import events
from rsistore.records.analyses import Analyses
from rsistore.records.base import ONE, Kind, digest, encode, object_id
from rsistore.records.plans import HOLDOUT, JUDGE, RUN, GateSpec, Plan, Stage, Suite, TaskRef
from rsistore.records.proposals import Proposal
from rsistore.records.settings import Budget, HarnessSettings, HoldoutSettings, SplitSettings, Terms
from rsistore.records.snapshots import Commit, File, Tree
from rsistore.records.trials import Arm, Isolation, Receipt, Slot
from rsistore.rules import protocol
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import State
from rsistore.store import frames
from rsistore.store.index import Index
from rsistore.store.objects import Store

OWNER, APPROVER, STRANGER = (KeySigner(Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32)) for n in b"123")
NOWHERE = "0" * 64  # the id of no object
TERMS = Terms(Budget(), "test")

# With so high an alpha, a few pairs make a KEEP.
STAGES = {
    RUN: Stage(GateSpec("sweep", 1, {}), ("train",)),
    JUDGE: Stage(GateSpec("paired", 1, {"alpha": "0.5", "cap": 4}), ("validation",), "last_kept"),
    HOLDOUT: Stage(GateSpec("holdout", 1, {"repeats": 1}), ("holdout",)),
}


class Objects:
    def __init__(self):
        self.stored, self._records = {}, {}

    def __contains__(self, name):
        return name in self.stored

    def get(self, name, record_type):
        return self._records[name]

    def put(self, record):
        name = self.put_bytes(encode(record), record.kind)
        self._records[name] = record
        return name

    def put_bytes(self, data, kind=Kind.BLOB):
        self.stored.setdefault(name := object_id(kind, data), (kind, data))
        return name


class HandLedger:
    """It begins with three committed harnesses: `h0`, and `h1` and `h2`, which change both of its files."""

    def __init__(self):
        self.objects, self.state = Objects(), State(Index())
        self.put = self.objects.put
        self.h0, self.h1, self.h2 = (self.commit(prompt=text, tools=text) for text in "012")

    @property
    def campaign(self):
        return self.state.summary.campaign

    # Entries

    def entry(self, event, by=OWNER, **changes):
        summary = self.state.summary
        parents = (summary.tip,) if summary.tip else ()
        return replace(events.Entry(1, "store", summary.entries, parents, 0, by.public_key, event), **changes)

    def sign(self, entry):
        """Store the entry with a valid signature, whatever the rules say of it."""
        signer = next(key for key in (OWNER, APPROVER, STRANGER) if key.public_key == entry.signer)
        return self.objects.put_bytes(encode(entry) + b"\n" + signer.sign(encode(entry)), Kind.ENTRY)

    def add(self, event, by=OWNER):
        entry = self.entry(event, by)
        protocol.apply(self.state, self.sign(entry), entry, self.objects)

    def problems(self, pack):
        """Write the ledger to this file, and return what the replay of `rsis verify` finds in it."""
        stored = self.objects.stored.items()
        packed = (
            frame for name, (kind, data) in stored for frame in frames.object_frames(kind, name, [data])
        )
        pack.write_bytes(b"".join(packed))
        with closing(Store(pack, Index())) as store:
            return Replay(store).problems

    # Harnesses

    def tree(self, files):
        blobs = {path: self.objects.put_bytes(text.encode()) for path, text in files.items()}
        return self.put(Tree({path: File(blobs[path], "file", len(files[path])) for path in files}))

    def harness(self, parents=(), **files):
        """A commit that is stored, and that no entry names."""
        tree = self.tree(files)
        return Arm(self.put(Commit(tree, parents, "a harness", 0)), tree)

    def commit(self, **files):
        arm = self.harness(**files)
        self.add(events.Committed(arm.commit, True))
        return arm

    # Plans

    def task(self, content, name=None, *, stored=True):
        blob = self.objects.put_bytes(content.encode()) if stored else NOWHERE
        return TaskRef(f"suite/{name or content}", digest(content), blob)

    def plan(self, *, train="a", validation="b", holdout="c", stages=None, sealing=None, **changes):
        """A split is given as its tasks, or as a letter for each. `sealing` is the `[holdout]` table."""
        splits = (
            tuple(map(self.task, tasks)) if isinstance(tasks, str) else tasks
            for tasks in (train, validation, holdout)
        )
        plan = Plan(
            seed=1,
            harness=HarnessSettings("true", editable=("prompt", "tools")),
            suites={"suite": Suite("exact", None, SplitSettings(), *splits)},
            stages=STAGES | (stages or {}),
            holdout=HoldoutSettings(**sealing or {}),
            baseline=self.h0.commit,
        )
        return self.put(replace(plan, **changes))

    def started(self, **settings):
        plan = self.plan(**settings)
        old = self.campaign.last_kept if self.campaign else None
        baseline = self.objects.get(plan, Plan).baseline
        return events.Started(events.SignOff("last_kept", old, baseline, plan, None), TERMS)

    def start(self, **settings):
        self.add(self.started(**settings))

    # Questions, trials and decisions

    def question(self, kind, *arms, plan=None, **changes):
        """The next question of a stage. Before a campaign, it is asked under a draft."""
        plan = plan or (self.campaign.plan if self.campaign else self.plan(baseline=None))
        question = protocol.next_question(self.state, plan, self.objects.get(plan, Plan), kind, arms)
        return self.put(replace(question, **changes))

    def asked(self, kind, *arms, **changes):
        return events.Asked(self.question(kind, *arms, **changes))

    def ask(self, kind, *arms, **changes):
        self.add(event := self.asked(kind, *arms, **changes))
        return event.question

    def view(self, question):
        return AskedQuestion(self.state, self.objects, question)

    def receipt(self, question, *, at=None, **changes):
        """A first attempt at a slot, by default the first. Arm 0 fails, and every other arm passes."""
        view = self.view(question)
        slot = at or Slot(0, 0, next(iter(view.tasks)))
        receipt = Receipt(
            plan=view.question.plan,
            question=question,
            slot=slot,
            attempt=0,
            tree=view.question.arms[slot.arm].tree,
            task=view.tasks[slot.task].content,
            seed=view.seed(slot),
            isolation=Isolation("process"),
            started_ms=0,
            elapsed_ms=0,
            ending="exited",
            reward=ONE if slot.arm else 0,
        )
        return self.put(replace(receipt, **changes))

    def recorded(self, question, **changes):
        return events.Recorded((self.receipt(question, **changes),), 0)

    def run_trials(self, question, **changes):
        """Record each trial that the question's gate asks for."""
        view, outcomes = self.view(question), None
        steps = view.gate.steps(view.case)
        try:
            while True:
                slots = steps.send(outcomes).slots
                self.add(events.Recorded(tuple(self.receipt(question, at=at, **changes) for at in slots), 0))
                outcomes = [view.gate.classify(view.filled(slot)[1]) for slot in slots]
        except StopIteration:
            return question

    def decision(self, question):
        return protocol.replay(self.view(question))

    def decided(self, decision):
        name = self.put(decision)
        view = self.view(decision.question)
        return events.Decided(name, protocol.sign_off_for(self.campaign, view, name, decision))

    def decide(self, question, **changes):
        self.add(event := self.decided(self.decision(self.run_trials(question, **changes))))
        return event.decision

    def proposed(self, **changes):
        return events.Proposed(self.put(replace(Proposal(1, 1, "edits", self.h0.commit, ()), **changes)))

    # The phases of a campaign. Each begins with those before it.

    def keep(self, **settings):
        """Start, and keep `h1`."""
        self.start(**settings)
        self.decide(self.ask(JUDGE, self.h0, self.h1))
        assert self.campaign.last_kept == self.h1.commit

    def frozen(self, *further_arms, **analyses):
        sign_off = protocol.sign_off(self.campaign, "frozen_candidate", self.campaign.last_kept)
        arms = (*protocol.holdout_arms(self.campaign, self.objects), *further_arms)
        return events.Frozen(sign_off, arms, Analyses(**analyses))

    def freeze(self, **settings):
        self.keep(**settings)
        self.add(self.frozen())

    def approved(self):
        return events.Approved(self.campaign.plan, self.campaign.last_kept)

    def opened(self, look=1, **changes):
        question = self.question(HOLDOUT, self.h0, self.h1, **changes)
        return events.HoldoutOpened(protocol.sign_off(self.campaign, "holdout_consumed", question), look)

    def open_holdout(self, **settings):
        self.freeze(**settings)
        self.add(self.opened())

    def finish(self, **settings):
        self.open_holdout(**settings)
        self.decide(self.campaign.holdout_consumed)


def refused(message, *, implied_by=None):
    """Make a test of a function that builds a sound ledger and returns a forged event or entry for its end.

    One check alone must refuse that entry. So `make mutate` accepts any message, and a second check that
    refuses the entry too shows as a survivor. A check that is there only for its clearer message names the
    one that would otherwise refuse the entry, in `implied_by`.
    """

    def as_test(forge):
        def test(tmp_path):
            ledger = HandLedger()
            forged = forge(ledger)
            entry = ledger.sign(forged if isinstance(forged, events.Entry) else ledger.entry(forged))
            broken = [found for found in ledger.problems(tmp_path / "pack") if found.kind == "protocol"]
            assert [found.object for found in broken] == [entry]
            if implied_by or not os.environ.get("RSIS_MUTATING"):
                assert message in broken[0].message

        return test

    return as_test
