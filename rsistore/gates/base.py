"""What a gate is.

A gate is a generator. It yields the slots that it needs next, is sent their outcomes, and in the
end returns a verdict. The driver feeds it fresh trials and `verify` feeds it stored ones, so both
run the same code, and no step costs more for the steps before it.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import msgspec

from rsistore.records.base import ONE, Part
from rsistore.records.claims import Claim
from rsistore.records.plans import JUDGE, GateSpec, Plan, Stage, TaskRef
from rsistore.records.settings import Split
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Decision, Question, Receipt, Slot, Usage, Verdict

# "ineligible" is an outage that a preset takes as final. It fills its slot, and has no score.
OutcomeKind = Literal[
    "scored", "unscored", "infra", "interrupted", "plumbing", "closed", "ineligible", "ungraded"
]
INCUMBENT, CANDIDATE = 0, 1
LARGEST_VALUE = 1e100  # under a `goal`, so that no sum of squares overflows


class Outcome(NamedTuple):
    """What a receipt counts as. `reward` is in millionths, and 0 unless it was scored."""

    kind: OutcomeKind
    reward: int = 0
    usage: Usage | None = None
    elapsed_ms: int = 0
    value: float | None = None  # under a `goal`, signed so that higher is better; None if it gave no number

    @property
    def fills_slot(self) -> bool:
        return self.kind not in ("infra", "interrupted", "ungraded")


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
    claim: Claim | None = None  # None asks whether the candidate is better
    stored_incumbent: bool = False
    all_raw: bool = False  # every suite has a `goal`, so nearly every pair is won or lost


class Curve(NamedTuple):
    """The evidence for a candidate, from before the first pair to the last. `needed` is what a KEEP takes."""

    values: list[float]
    needed: float | None = None


class SuitePairs(NamedTuple):
    """How the candidate did in one suite's pairs. `worse` is whether the suite guard showed a loss there."""

    won: int = 0
    lost: int = 0
    pairs: int = 0
    worse: bool = False


class Estimate(NamedTuple):
    """What a comparison's pairs show. `interval` is the lift's, at 90%, and holds wherever they stopped."""

    interval: tuple[float, float]
    suites: Mapping[str, SuitePairs]
    means: tuple[int, int]
    figures: dict[str, int]


Figures = Mapping[str, int]
OutcomeOf = Callable[[Slot], Outcome | None]  # None for a slot that is not filled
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
    elif receipt.ungraded:
        kind = "ungraded"
    else:
        kind = "unscored" if receipt.reward is None else "scored"
    outcome = Outcome(
        kind, (receipt.reward or 0) if kind == "scored" else 0, receipt.usage, receipt.elapsed_ms
    )
    if not receipt.goal:
        return outcome
    if kind != "scored" or (value := raw_value(receipt)) is None:
        return outcome._replace(reward=0)
    return outcome._replace(value=-value if receipt.goal == "lower" else value)


def raw_value(receipt: Receipt) -> float | None:
    """A harness that crashed or timed out has none, whatever it printed on the way."""
    try:
        value = float(receipt.metric or "nan")
    except ValueError:
        return None
    return value if receipt.goal and receipt.ending == "exited" and abs(value) <= LARGEST_VALUE else None


class Gate(Part, frozen=True):
    """A rule, whose fields are its settings. Once released, a name and version never change meaning."""

    name: ClassVar[str]
    version: ClassVar[int] = 1
    # Whether a comparison has H0 as arm 2, once the incumbent is another tree.
    needs_baseline: ClassVar[bool] = False
    takes_stored_trials: ClassVar[bool] = False  # of the incumbent, for `judge --reuse`
    # The words for its verdicts' reasons and figures. A key means the same in every gate.
    reasons: ClassVar[Mapping[str, str]] = {}
    figure_texts: ClassVar[Mapping[str, Callable[[Figures], str]]] = {}

    def for_claims(self) -> GateSpec | None:
        """The gate that answers `--no-worse` and `--suite` where this one is pinned, if any can."""
        return None

    def stage(self, split: Split = "validation") -> Stage:
        """A stage in which this gate measures, and moves no ref."""
        return Stage(spec_of(self), (split,))

    def judge_stage(self, split: Split = "validation") -> dict[str, Stage]:
        """The `judge` stage, in which this gate's KEEP moves `last_kept`."""
        return {JUDGE: Stage(spec_of(self), (split,), "last_kept")}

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

    def reference_arm(self, case: Case) -> int:
        """For reports: the arm that the candidate's score is compared with."""
        return INCUMBENT

    def curve(self, case: Case, figures: Figures, difference: Callable[[Slot], float | None]) -> Curve | None:
        """For reports: how the evidence grew. `difference` gives the candidate's lead in a slot's pair."""
        return None

    def estimate(self, case: Case, figures: Figures | None, outcome_of: OutcomeOf) -> Estimate | None:
        """For reports: what its pairs show. `figures` are the verdict's, if there is one yet."""
        return None

    def guarantee(self) -> str | None:
        """For reports: what is proven of a KEEP, as a sentence."""
        return None

    def within(self, pairs: int) -> "Gate | None":
        """For forecasts: the same gate cut short, if it is one that suits itself to a small budget."""
        return None

    def false_keep_bound(self) -> float | None:
        """For forecasts: the proven bound on how often a useless edit is kept."""
        return None

    def can_keep(self) -> bool | None:
        """For forecasts: whether a candidate that wins every pair is kept. None leaves it to simulation."""
        return None

    def detectable_gain(self, variance: float, case: Case | None = None) -> float | None:
        """For forecasts: the smallest gain that is kept four times in five, if a formula gives it."""
        return None

    def simulate(self, number: int, differences: Iterator[int]) -> Verdict | None:
        """For forecasts: a faster `steps`, if the verdict depends only on the differences of random pairs."""
        return None


class Policy(Part, frozen=True):
    """A value of `policy` in rsis.toml's `[gate]` table. Its fields are the table's other keys."""

    name: ClassVar[str]
    # Whether it decides on scores alone. Forecasts simulate nothing else, and leave other policies out.
    reads_only_scores: ClassVar[bool] = True
    # Where it gives up one of the default's guarantees. Every report of such a campaign says so.
    caveats: ClassVar[tuple[str, ...]] = ()
    # The analyses that `freeze` declares unless it is told not to.
    usual_analyses: ClassVar[tuple[Literal["checkpoints", "finalists"], ...]] = ()
    # The stage whose `mean` and `band` set a floor for every KEEP. Reports check that it held.
    floor_stage: ClassVar[str | None] = None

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
    """A pair with a slot that the user closed counts wholly against the candidate.

    Of two raw numbers, the better takes the whole reward, and equal ones share it.
    """
    if "closed" in (incumbent.kind, candidate.kind):
        return ONE, 0
    if incumbent.value is not None and candidate.value is not None:
        won = ONE * (1 + (candidate.value > incumbent.value) - (candidate.value < incumbent.value)) // 2
        return ONE - won, won
    return incumbent.reward, candidate.reward


def feed(steps: Steps, outcome_of: OutcomeOf) -> Verdict | None:
    """Run a gate on outcomes that exist. Returns None as soon as it needs one that does not."""
    try:
        need = next(steps)
        while True:
            outcomes = []
            for slot in need.slots:
                if (outcome := outcome_of(slot)) is None:
                    return None
                outcomes.append(outcome)
            need = steps.send(outcomes)
    except StopIteration as done:
        verdict: Verdict = done.value
        return verdict


def mean(values: Sequence[int]) -> int:
    return round(sum(values) / len(values)) if values else 0
