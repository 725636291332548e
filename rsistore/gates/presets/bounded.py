"""`bounded`: probe at most two edits, compose them, and keep the successor only if a rerun bears it out."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta
from msgspec.structs import asdict, replace

from rsistore.errors import BadInput
from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Gate, Need, Outcome, Policy, Steps
from rsistore.gates.holdout import holdout_verdict
from rsistore.gates.presets.common import NO_ERROR_RATE, evidence_fault, is_graded_again, latest, tokens_of
from rsistore.gates.presets.text_edits import why_not_prose
from rsistore.gates.sweep import Sweep
from rsistore.records.base import ONE
from rsistore.records.plans import HOLDOUT, Plan, Stage
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Receipt, Slot, Verdict

PROBE = "probe"
MOST_EDITS = 2
RETAINED = "retained"  # the incumbent was its own successor, and did as before

TrialCost = Literal["tokens", "size"]
Regressions = Annotated[int, Meta(ge=0)]
Trials = dict[Slot, Outcome]


class ArmSummary(NamedTuple):
    """How one harness did in one sweep."""

    rewards: dict[str, int]
    cost: int

    @property
    def quality(self) -> int:
        return sum(self.rewards.values())

    @property
    def score(self) -> int:
        return round(self.quality / len(self.rewards))

    @property
    def rank(self) -> tuple[int, int]:
        return self.quality, -self.cost

    def regressed(self, baseline: "ArmSummary") -> int:
        return sum(reward < baseline.rewards[task] for task, reward in self.rewards.items())


def _costs_text(figures: Mapping[str, int]) -> str:
    first, *others = (f"{cost:,}" for name, cost in sorted(figures.items()) if name.startswith("cost_"))
    return f"cost {first} → {' and '.join(others)}"


class _Bounded(Gate, frozen=True):
    reasons = {
        "eligible": "an edit passed its probe",
        "tie": "it is neither better nor cheaper",
        "regressed_tasks": "it lost more tasks than `gate.regressions` allows",
        "unstable_baseline": "the incumbent's results differ from run to run",
        "regressed_on_rerun": "it regressed when it was run again",
        "outranked": "another candidate did better",
        "confirmed": "a rerun bore out its probe",
        "retained": "the incumbent stays, and did as before",
        "dearer": "it costs more at equal quality",
    }
    figure_texts = {"cost_0": _costs_text}

    floor: Decimal = Decimal(0)
    regressions: Regressions = 0
    cost: TrialCost = "tokens"

    def classify(self, receipt: Receipt) -> Outcome:
        """No harness runs again: an outage is missing evidence, which retains the incumbent."""
        outcome = super().classify(receipt)
        is_final = outcome.kind == "infra" and not is_graded_again(receipt)
        return outcome._replace(kind="ineligible") if is_final else outcome

    def run(self, slots: Sequence[Slot]) -> Generator[Need, Sequence[Outcome], Trials | str]:
        """The trials in this order, or why it stopped at one."""
        trials = {}
        for position, slot in enumerate(slots):
            (trials[slot],) = yield Need([slot], (slots[later] for later in range(position + 1, len(slots))))
            if fault := self.fault([trials[slot]]):
                return fault
        return trials

    def fault(self, outcomes: Sequence[Outcome]) -> str | None:
        is_unknown = self.cost == "tokens" and None in map(tokens_of, outcomes)
        return evidence_fault(outcomes) or ("unknown_cost" if is_unknown else None)

    def summary(self, trials: Iterable[tuple[Slot, Outcome]], arm: int, draw: int, size: int) -> ArmSummary:
        own = {slot.task: outcome for slot, outcome in trials if (slot.arm, slot.draw) == (arm, draw)}
        cost = size if self.cost == "size" else sum(tokens_of(outcome) or 0 for outcome in own.values())
        return ArmSummary({task: outcome.reward for task, outcome in own.items()}, cost)

    def shortfall(self, edit: ArmSummary, baseline: ArmSummary) -> str | None:
        """Why an edit does not qualify."""
        if edit.quality < self.floor * ONE * len(edit.rewards):
            return "below_floor"
        if edit.quality < baseline.quality:
            return "worse"
        return "regressed_tasks" if edit.regressed(baseline) > self.regressions else None


class Probe(_Bounded, frozen=True):
    """Each edit against its own sweep of the incumbent. `rank_N` is set for each eligible arm, 1 the best."""

    name = "bounded-probe"

    def most_trials(self, case: Case) -> int:
        return 2 * MOST_EDITS * len(case.tasks)

    def steps(self, case: Case) -> Steps:
        edits = range(1, case.arms)
        slots = [
            Slot(arm, edit - 1, task.name)
            for edit in edits
            for position, task in enumerate(case.tasks)
            for arm in ((edit, INCUMBENT) if (position + edit) % 2 == 0 else (INCUMBENT, edit))
        ]
        if isinstance(trials := (yield from self.run(slots)), str):
            return Verdict("discard", trials)
        baselines = [self.summary(trials.items(), INCUMBENT, edit - 1, case.size_of(0)) for edit in edits]
        arms = [baselines[0], *(self.summary(trials.items(), e, e - 1, case.size_of(e)) for e in edits)]
        means = tuple(arm.score for arm in arms)
        figures = {f"cost_{number}": arm.cost for number, arm in enumerate(arms)}
        if any(baseline.rewards != baselines[0].rewards for baseline in baselines):
            return Verdict("discard", "unstable_baseline", INCUMBENT, means, figures)
        reasons = {
            edit: self.shortfall(arms[edit], baseline)
            or ("tie" if arms[edit].rank <= baseline.rank else None)
            for edit, baseline in zip(edits, baselines, strict=True)
        }
        ranked = sorted((e for e in edits if not reasons[e]), key=lambda e: arms[e].rank, reverse=True)
        figures |= {f"rank_{edit}": place for place, edit in enumerate(ranked, 1)}
        if not ranked:
            return Verdict("measured", reasons[1] or "", INCUMBENT, means, figures)
        return Verdict("measured", "eligible", ranked[0], means, figures)


def eligible_arms(probed: Verdict) -> list[int]:
    """Best first."""
    places = {arm: probed.figures.get(f"rank_{arm}") for arm in range(1, len(probed.means))}
    return sorted((arm for arm in places if places[arm]), key=lambda arm: places[arm] or 0)


class Rerun(_Bounded, frozen=True):
    """The successor once more, on fresh draws, against what the last probe found."""

    name = "bounded-rerun"

    def check(self, plan: Plan, stage: Stage) -> None:
        if self.cost == "tokens" and not plan.model:
            message = "rsis.toml: `bounded` ranks by tokens, and no `[model]` is set, so none is counted"
            raise BadInput(
                "config", message, 'set one, or rank by the harness\'s bytes with `gate.cost = "size"`'
            )

    def refusal(self, before: Tree, after: Tree, read: Callable[[str], bytes]) -> str | None:
        return why_not_prose(before, after, read)

    def most_trials(self, case: Case) -> int:
        return len(case.tasks)

    def steps(self, case: Case) -> Steps:
        probe = latest(case, PROBE, case.trees[:1])
        if not probe or probe[1].verdict.result != "measured":
            return Verdict("discard", "missing_evidence")
        probed, before = probe[1].verdict, list(case.trials_of(probe[1]))
        slots = [Slot(CANDIDATE, MOST_EDITS, task.name) for task in case.tasks]
        if isinstance(trials := (yield from self.run(slots)), str):
            return Verdict("discard", trials)
        baseline, *edits = (
            self.summary(before, arm, max(arm - 1, 0), probed.figures[f"cost_{arm}"])
            for arm in (INCUMBENT, *eligible_arms(probed))
        )
        rerun = self.summary(trials.items(), CANDIDATE, MOST_EDITS, case.size_of(CANDIDATE))
        if case.trees[CANDIDATE] == case.trees[INCUMBENT]:
            reason = RETAINED if rerun.rewards == baseline.rewards else "unstable_baseline"
        elif self.shortfall(rerun, baseline) or rerun.regressed(baseline):
            reason = "regressed_on_rerun"
        elif rerun.rank <= baseline.rank or any(rerun.rank < edit.rank for edit in edits):
            reason = "outranked"
        else:
            reason = "confirmed"
        means, figures = (baseline.score, rerun.score), {"cost_0": baseline.cost, "cost_1": rerun.cost}
        if reason == "confirmed":
            return Verdict("keep", reason, CANDIDATE, means, figures)
        return Verdict("discard", reason, INCUMBENT, means, figures)


class BoundedHoldout(_Bounded, frozen=True):
    """The usual report of one sweep, and a stricter choice between H0 and the candidate."""

    name = "bounded-holdout"

    def most_trials(self, case: Case) -> int:
        return Sweep().most_trials(case)

    def steps(self, case: Case) -> Steps:
        slots = Sweep().slots(case)
        trials = dict(zip(slots, (yield Need(slots)), strict=True))
        verdict = holdout_verdict(case, trials)
        if verdict.winner == INCUMBENT:
            return verdict
        baseline, candidate = (self.summary(trials.items(), arm, 0, case.size_of(arm)) for arm in (0, 1))
        compared = [trials[slot] for slot in Sweep().slots(case._replace(arms=2))]
        dearer = "dearer" if candidate.rank < baseline.rank else None
        reason = self.fault(compared) or self.shortfall(candidate, baseline) or dearer
        return replace(verdict, reason=reason, winner=INCUMBENT) if reason else verdict


class Bounded(Policy, frozen=True):
    name = "bounded"
    reads_only_scores = False
    caveats = (NO_ERROR_RATE, "an outage is not retried: it retains H0, and in the holdout it scores 0")

    floor: Decimal = Decimal(0)
    regressions: Regressions = 0
    cost: TrialCost = "tokens"

    def __post_init__(self) -> None:
        if not (self.floor.is_finite() and 0 <= self.floor <= 1):
            raise ValueError(f"`floor` must lie between 0 and 1, not {self.floor}")

    def stages(self) -> dict[str, Stage]:
        return {
            PROBE: Probe(**asdict(self)).stage(),
            **Rerun(**asdict(self)).judge_stage(),
            HOLDOUT: BoundedHoldout(**asdict(self)).stage("holdout"),
        }
