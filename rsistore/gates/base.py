"""What a gate is.

A gate is a generator. It yields the slots that it needs next, is sent their outcomes, and in the
end returns a verdict. The driver feeds it fresh trials and `verify` feeds it stored ones, so both
run the same code, and no step costs more for the steps before it.
"""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import ClassVar, Literal, NamedTuple

import msgspec

from rsistore.records.base import ONE, Part
from rsistore.records.plans import JUDGE, GateSpec, Plan, Stage, TaskRef
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Decision, Question, Receipt, Slot, Usage, Verdict

# "ineligible" is an outage that a preset takes as final. It fills its slot, and has no score.
OutcomeKind = Literal["scored", "unscored", "infra", "interrupted", "plumbing", "closed", "ineligible"]
INCUMBENT, CANDIDATE = 0, 1


class Outcome(NamedTuple):
    """What a receipt counts as. `reward` is in millionths, and 0 unless it was scored."""

    kind: OutcomeKind
    reward: int = 0
    usage: Usage | None = None
    elapsed_ms: int = 0

    @property
    def fills_slot(self) -> bool:
        return self.kind not in ("infra", "interrupted")


class Need(NamedTuple):
    """The slots to read next, and those that idle workers may run meanwhile, likeliest first."""

    slots: Sequence[Slot]
    ahead: Iterable[Slot] = ()


class Case(NamedTuple):
    """All that a gate may know of a question. None of it changes once the question is asked."""

    seed: str
    tasks: Sequence[TaskRef]  # sorted by name
    arms: int = 2
    deterministic: bool = False
    # The campaign's decisions that were made before this question was asked, oldest first.
    earlier: Callable[[], Sequence[tuple[Question, Decision]]] = tuple
    # The trials that one of those decisions lists.
    trials_of: Callable[[Decision], Iterable[tuple[Slot, Outcome]]] = lambda _: ()
    number: int = 1  # among its stage's questions in the campaign, whether decided or abandoned
    trees: Sequence[str] = ()  # by arm
    size_of: Callable[[int], int] = lambda _: 0  # the bytes in an arm's files


Steps = Generator[Need, Sequence[Outcome], Verdict]

# Puts a simulated question to a stage. Its arms are INCUMBENT, CANDIDATE or both.
Ask = Callable[[str, Sequence[int]], Verdict]


def classify(receipt: Receipt) -> Outcome:
    """The default reading of a receipt. An outage never becomes a score."""
    sources = {fault.source for fault in receipt.faults}
    kind: OutcomeKind
    if receipt.ending == "interrupted" or receipt.ending == "closed":
        kind = receipt.ending
    elif "plumbing" in sources:
        kind = "plumbing"
    elif sources:
        kind = "infra"
    else:
        kind = "unscored" if receipt.reward is None else "scored"
    return Outcome(kind, (receipt.reward or 0) if kind == "scored" else 0, receipt.usage, receipt.elapsed_ms)


class Gate(Part, frozen=True):
    """A rule, whose fields are its settings. Once released, a name and version never change meaning."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    # Whether a comparison has H0 as arm 2, once the incumbent is another tree.
    needs_baseline: ClassVar[bool] = False

    def check(self, plan: Plan, stage: Stage) -> None:
        """Raise BadInput if these settings cannot work in this plan."""

    def refusal(self, before: Tree, after: Tree, read: Callable[[str], bytes]) -> str | None:
        """Why this edit may not be compared, beyond what `harness.editable` says. `read` gives a blob."""
        return None

    def steps(self, case: Case) -> Steps:
        raise NotImplementedError

    def most_trials(self, case: Case) -> int:
        """The most slots that `steps` can ask for."""
        raise NotImplementedError

    def classify(self, receipt: Receipt) -> Outcome:
        return classify(receipt)


class Policy(Part, frozen=True):
    """A value of `policy` in rsis.toml's `[gate]` table. Its fields are the table's other keys."""

    name: ClassVar[str]
    # Whether it decides on scores alone. Forecasts simulate nothing else, and leave other policies out.
    reads_only_scores: ClassVar[bool] = True
    # Where it gives up one of the default's guarantees. Every report of such a campaign says so.
    caveats: ClassVar[tuple[str, ...]] = ()

    def stages(self) -> dict[str, Stage]:
        """What the plan pins: at least the `judge` stage."""
        raise NotImplementedError

    def simulate_start(self, ask: Ask) -> None:
        """For forecasts: ask what a campaign asks once, before its first round."""

    def simulate_round(self, ask: Ask) -> bool:
        """For forecasts: ask what one round asks, and say whether it kept the candidate."""
        return ask(JUDGE, (INCUMBENT, CANDIDATE)).result == "keep"


def spec_of(gate: Gate) -> GateSpec:
    return GateSpec(gate.name, gate.version, msgspec.json.decode(msgspec.json.encode(gate)))


def pair_rewards(incumbent: Outcome, candidate: Outcome) -> tuple[int, int]:
    """A pair with a slot that the user closed counts wholly against the candidate."""
    if "closed" in (incumbent.kind, candidate.kind):
        return ONE, 0
    return incumbent.reward, candidate.reward


def mean(values: Sequence[int]) -> int:
    return round(sum(values) / len(values)) if values else 0
