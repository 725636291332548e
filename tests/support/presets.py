"""A preset's gates, played on outcomes that a test gives."""

from rsistore.gates.base import Case, Outcome
from rsistore.gates.registry import gate_of
from rsistore.records.base import ONE
from rsistore.records.plans import TaskRef
from rsistore.records.trials import Arm, Decision, Question, Usage

PASS, FAIL, CRASH, OUTAGE = (
    Outcome("scored", ONE),
    Outcome("scored"),
    Outcome("unscored"),
    Outcome("ineligible"),
)


def number_of(slot):
    return int(slot.task.partition("/")[2])


def knows(count, tokens=None):
    """A harness that passes the first `count` tasks of a split."""
    usage = None if tokens is None else Usage(1, tokens - 1, tokens // 2, 1)
    return lambda slot: (PASS if number_of(slot) < count else FAIL)._replace(usage=usage)


def but(harness, outcomes):
    """`outcomes` is by task number, or by (task number, draw)."""
    return lambda slot: (
        outcomes.get((number_of(slot), slot.draw), outcomes.get(number_of(slot))) or harness(slot)
    )


class Played:
    """A campaign's decisions. A harness is a function from a slot to its outcome."""

    def __init__(self, policy, suites=("s",), sizes=None, **splits):
        self._stages, self._sizes, self._decided, self._trials = policy.stages(), sizes or {}, [], {}
        self._tasks = {
            split: [TaskRef(f"{suite}/{n:03}", f"{suite}{n}", "") for suite in suites for n in range(size)]
            for split, size in splits.items()
        }
        self.slots, self._trees = [], {}

    @property
    def decided(self):
        return list(self._decided)

    def tree(self, harness):
        return self._trees.setdefault(harness, str(len(self._trees)))

    def ask(self, stage, *arms):
        trees, name = [self.tree(arm) for arm in arms], str(len(self._decided))
        case = Case(
            "seed",
            self._tasks[self._stages[stage].splits[0]],
            len(arms),
            earlier=lambda: self._decided,
            trials_of=lambda decision: self._trials[decision.question],
            trees=trees,
            size_of=lambda arm: self._sizes.get(arms[arm], 100),
        )
        steps, trials = gate_of(self._stages[stage].gate).steps(case), []
        try:
            need = next(steps)
            while True:
                trials += (step := [(slot, arms[slot.arm](slot)) for slot in need.slots])
                need = steps.send([outcome for _, outcome in step])
        except StopIteration as done:
            self._trials[name], self.slots = trials, [slot for slot, _ in trials]
            question = Question("", 1, stage, 1, tuple(Arm(tree, tree) for tree in trees), "")
            self._decided.append((question, Decision(name, done.value, ())))
            return done.value
