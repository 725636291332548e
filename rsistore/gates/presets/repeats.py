"""`three-repeat` and `self-judged`: the two ways in which Harness-RSIBench accepts an edit."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta

from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Gate, Need, Policy, Steps, mean, pair_rewards
from rsistore.gates.presets.common import NO_ERROR_RATE
from rsistore.gates.sweep import Sweep
from rsistore.records.base import ONE
from rsistore.records.plans import Stage
from rsistore.records.trials import Verdict

Count = Annotated[int, Meta(ge=1, le=1000)]


class Batched(Gate, frozen=True):
    """`batch` is how many train tasks the proposer is shown in a round."""

    batch: Count = 8


class MeanDifference(Batched, frozen=True):
    name = "three-repeat"
    reasons = {
        "above_epsilon": "its mean is higher by more than epsilon",
        "within_epsilon": "its mean is not higher by more than epsilon",
    }

    repeats: Count = 3
    epsilon: Decimal = Decimal(0)

    def most_trials(self, case: Case) -> int:
        return Sweep(self.repeats).most_trials(case)

    def steps(self, case: Case) -> Steps:
        outcomes = yield Need(Sweep(self.repeats).slots(case))
        pairs = [pair_rewards(*outcomes[first : first + 2]) for first in range(0, len(outcomes), case.arms)]
        gains = [after - before for before, after in pairs]
        means = mean([before for before, _ in pairs]), mean([after for _, after in pairs])
        won, lost = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
        figures = {"pairs": len(pairs), "won": won, "lost": lost}
        if any(outcome.kind == "plumbing" for outcome in outcomes):
            return Verdict("discard", "plumbing", INCUMBENT, means, figures)
        if sum(gains) > self.epsilon * ONE * len(pairs):
            return Verdict("keep", "above_epsilon", CANDIDATE, means, figures)
        return Verdict("discard", "within_epsilon", INCUMBENT, means, figures)


class Unmeasured(Batched, frozen=True):
    """Keeps whatever is put to it, and says so."""

    name = "self-judged"
    reasons = {
        "unmeasured": "this rests on no measurement",
        "self_rejected": "the proposer itself rejected it",
    }

    def most_trials(self, case: Case) -> int:
        return 0

    def steps(self, case: Case) -> Steps:
        yield Need(())
        return Verdict("keep", "unmeasured", CANDIDATE)


class ThreeRepeat(Policy, frozen=True):
    name = "three-repeat"
    usual_analyses = ("checkpoints",)
    caveats = (NO_ERROR_RATE,)

    batch: Count = 8
    repeats: Count = 3
    epsilon: Decimal = Decimal(0)

    def __post_init__(self) -> None:
        if not (self.epsilon.is_finite() and 0 <= self.epsilon < 1):
            raise ValueError(f"`epsilon` must be at least 0 and below 1, not {self.epsilon}")

    def stages(self) -> dict[str, Stage]:
        return MeanDifference(self.batch, self.repeats, self.epsilon).judge_stage()


class SelfJudged(Policy, frozen=True):
    name = "self-judged"
    reads_only_scores = False
    usual_analyses = ("checkpoints",)
    caveats = ("the proposer decides what is kept, and no KEEP rests on a measurement",)

    batch: Count = 8

    def stages(self) -> dict[str, Stage]:
        return Unmeasured(self.batch).judge_stage("train")
