"""`noise-band`: an edit must beat a calibrated band on train, and then hold a floor on validation."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from decimal import Decimal
from typing import Annotated, NamedTuple

from msgspec import Meta

from rsistore.errors import BadInput
from rsistore.gates.base import CANDIDATE, INCUMBENT, Ask, Case, Gate, Need, Outcome, Policy, Steps, mean
from rsistore.gates.presets.common import NO_ERROR_RATE, evidence_fault, is_graded_again, latest
from rsistore.records.base import ONE, scaled
from rsistore.records.plans import Plan, Stage
from rsistore.records.settings import require_positive
from rsistore.records.trials import Decision, Receipt, Slot, Verdict

CALIBRATE_TRAIN, CALIBRATE_VALIDATION, SWEEP_TRAIN = "calibrate_train", "calibrate_validation", "sweep_train"
NO_ROOM = "no_keep_possible"

Sweeps = Annotated[int, Meta(ge=1, le=100)]

_Z = 1.96


def band_of(tasks: int, rate: float, sweeps: int = 3) -> float:
    """Wilson's half-width, widened because the reference is itself a mean of a few sweeps."""
    half = _Z * math.sqrt(rate * (1 - rate) / tasks + _Z * _Z / (4 * tasks * tasks)) / (1 + _Z * _Z / tasks)
    return half * math.sqrt(1 + 1 / sweeps)


class _Banded(Gate, frozen=True):
    reasons = {
        "calibrated": "the baseline's noise band was measured",
        "no_keep_possible": "the band leaves no room for a KEEP",
        "above_band": "it beat the noise band on train",
        "within_noise": "the change on train is within the noise band",
        "regression": "it fell below the noise band on train",
    }
    figure_texts = {
        "band": lambda figures: f"band ±{figures['band'] / ONE:.3f}",
        "floor": lambda figures: f"floor {figures['floor'] / ONE:.2f}",
        "reference": lambda figures: f"the reference becomes {figures['reference'] / ONE:.2f}",
        "coverage": lambda figures: f"coverage {figures['coverage'] / ONE:.0%}",
    }

    def classify(self, receipt: Receipt) -> Outcome:
        """A provider's error is the harness's failure. Other infrastructure is tried twice."""
        outcome = super().classify(receipt)
        if outcome.kind != "infra" or is_graded_again(receipt):
            return outcome
        if all(fault.source == "provider" for fault in receipt.faults):
            return outcome._replace(kind="unscored")
        return outcome._replace(kind="ineligible") if receipt.attempt or receipt.ungraded else outcome


class Calibration(_Banded, frozen=True):
    """Sweeps of H0 on one split. Its figures are the mean, the band and the coverage."""

    name = "noise-band-calibration"

    sweeps: Sweeps = 3
    drop_unstable: bool = False
    drop_slower_than: Decimal | None = None

    def most_trials(self, case: Case) -> int:
        return self.sweeps * len(case.tasks)

    def steps(self, case: Case) -> Steps:
        slots = [Slot(INCUMBENT, draw, task.name) for draw in range(self.sweeps) for task in case.tasks]
        trials = list(zip(slots, (yield Need(slots)), strict=True))
        dropped = {slot.task for slot, outcome in trials if self._is_unstable(outcome)}
        sweeps: dict[int, list[Outcome]] = defaultdict(list)
        for slot, outcome in trials:
            if slot.task not in dropped and outcome.kind not in ("ineligible", "closed"):
                sweeps[slot.draw].append(outcome)
        listed = {"dropped": tuple(sorted(dropped))} if dropped else {}
        if not sweeps or any(outcome.kind == "plumbing" for _, outcome in trials):
            return Verdict("measured", "plumbing" if sweeps else "missing_evidence", tasks=listed)
        rates = [_rate(sweep) for sweep in sweeps.values()]
        tasks, rate = len(case.tasks) - len(dropped), mean(rates)
        band = max(max(rates) - min(rates), scaled(band_of(tasks, rate / ONE, self.sweeps)))
        coverage = mean([_coverage(sweep) for sweep in sweeps.values()])
        figures = {"tasks": tasks, "mean": rate, "band": band, "coverage": coverage}
        reason = NO_ROOM if rate + band >= ONE else "calibrated"
        return Verdict("measured", reason, means=(rate,), figures=figures, tasks=listed)

    def _is_unstable(self, outcome: Outcome) -> bool:
        is_slow = self.drop_slower_than is not None and outcome.elapsed_ms > 1000 * self.drop_slower_than
        return is_slow or (self.drop_unstable and outcome.kind in ("ineligible", "closed"))


class _Swept(NamedTuple):
    rate: int
    fault: str | None  # why it bars a KEEP
    rewards: dict[str, int]


class _CandidateSweep(_Banded, frozen=True):
    def most_trials(self, case: Case) -> int:
        return 2 * len(case.tasks)

    def sweep(self, case: Case, calibrated: Verdict) -> Generator[Need, Sequence[Outcome], _Swept]:
        dropped = set(calibrated.tasks.get("dropped", ()))
        names = [task.name for task in case.tasks if task.name not in dropped]
        outcomes = yield Need([Slot(CANDIDATE, 0, name) for name in names])
        eligible = [outcome for outcome in outcomes if outcome.kind not in ("ineligible", "closed")]
        fault, floor = evidence_fault(outcomes), calibrated.figures["coverage"]
        if not fault and _coverage(eligible) < floor:
            # One stray crash would veto the round, so each gets another try. It stays a fail.
            unscored = [name for name, one in zip(names, outcomes, strict=True) if one.kind == "unscored"]
            again = yield Need([Slot(CANDIDATE, 1, name) for name in unscored])
            covered = _coverage([*(one for one in outcomes if one.kind == "scored"), *again])
            fault = "coverage" if covered < floor else None
        return _Swept(_rate(eligible), fault, {n: one.reward for n, one in zip(names, outcomes, strict=True)})


class TrainBand(_CandidateSweep, frozen=True):
    """One sweep of the candidate, against the reference."""

    name = "noise-band-train"

    def steps(self, case: Case) -> Steps:
        if not (calibration := _calibration(case, CALIBRATE_TRAIN)):
            return Verdict("discard", "uncalibrated")
        swept = yield from self.sweep(case, calibration.verdict)
        band, reference = calibration.verdict.figures["band"], _reference(case, calibration.verdict)
        gain = swept.rate - reference
        place = "above_band" if gain > band else "regression" if gain < -band else "within_noise"
        reason = swept.fault if swept.fault and (swept.fault != "coverage" or gain > band) else place
        tasks = _wins_and_losses(swept.rewards, _incumbents_trials(case, calibration))
        figures = {"band": band, "won": len(tasks["won"]), "lost": len(tasks["lost"])}
        if reason != "above_band":
            return Verdict("discard", reason, INCUMBENT, (reference, swept.rate), figures, tasks=tasks)
        figures["reference"] = max(reference, swept.rate - band)
        return Verdict("measured", reason, CANDIDATE, (reference, swept.rate), figures, tasks=tasks)


class ValidationFloor(_CandidateSweep, frozen=True):
    """Keeps a candidate that was above the band on train, unless it falls through the floor."""

    name = "noise-band-validation"

    def check(self, plan: Plan, stage: Stage) -> None:
        first, *others = plan.harness.editable or ("",)
        if others or not first or first.endswith("/") or any(mark in first for mark in "*?[!"):
            message = "rsis.toml: under `noise-band` only one file, the prompt, may change"
            raise BadInput("config", message, 'name it, as in `harness.editable = ["prompt.md"]`')
        if plan.model and plan.model.prompt_file != first.removeprefix("/"):
            message = "rsis.toml: `noise-band` checks that the prompt reaches the model"
            raise BadInput("config", message, f'set `model.prompt_file = "{first.removeprefix("/")}"`')

    def steps(self, case: Case) -> Steps:
        calibration, on_train = (
            _calibration(case, CALIBRATE_VALIDATION),
            latest(case, SWEEP_TRAIN, case.trees),
        )
        if not (calibration and on_train and on_train[1].verdict.winner == CANDIDATE):
            return Verdict("discard", "uncalibrated")
        swept = yield from self.sweep(case, calibration.verdict)
        baseline, band = calibration.verdict.figures["mean"], calibration.verdict.figures["band"]
        means, figures = (baseline, swept.rate), {"floor": baseline - band}
        if reason := swept.fault or ("below_floor" if swept.rate < baseline - band else None):
            return Verdict("discard", reason, INCUMBENT, means, figures)
        figures["reference"] = on_train[1].verdict.figures["reference"]
        return Verdict("keep", "above_band", CANDIDATE, means, figures)


class NoiseBand(Policy, frozen=True):
    name = "noise-band"
    floor_stage = CALIBRATE_VALIDATION
    caveats = (NO_ERROR_RATE, "a provider's error counts as a failed task")

    sweeps: Sweeps = 3
    drop_unstable: bool = False
    drop_slower_than: Decimal | None = None

    def __post_init__(self) -> None:
        require_positive(drop_slower_than=self.drop_slower_than)

    def stages(self) -> dict[str, Stage]:
        calibration = Calibration(self.sweeps, self.drop_unstable, self.drop_slower_than)
        return {
            CALIBRATE_TRAIN: calibration.stage("train"),
            CALIBRATE_VALIDATION: calibration.stage(),
            SWEEP_TRAIN: TrainBand().stage("train"),
            **ValidationFloor().judge_stage(),
        }

    def simulate_start(self, ask: Ask) -> None:
        ask(CALIBRATE_TRAIN, (INCUMBENT,))
        ask(CALIBRATE_VALIDATION, (INCUMBENT,))

    def simulate_round(self, ask: Ask) -> bool:
        return ask(SWEEP_TRAIN, (INCUMBENT, CANDIDATE)).winner == CANDIDATE and super().simulate_round(ask)


def _rate(outcomes: Sequence[Outcome]) -> int:
    return mean([outcome.reward for outcome in outcomes])


def _coverage(outcomes: Sequence[Outcome]) -> int:
    return mean([ONE * (outcome.kind == "scored") for outcome in outcomes])


def _calibration(case: Case, stage: str) -> Decision | None:
    first = next((decision for question, decision in case.earlier() if question.stage == stage), None)
    return first if first and first.verdict.figures else None


def _reference(case: Case, calibrated: Verdict) -> int:
    keeps = [decision.verdict for _, decision in case.earlier() if decision.verdict.result == "keep"]
    return keeps[-1].figures["reference"] if keeps else calibrated.figures["mean"]


def _incumbents_trials(case: Case, calibration: Decision) -> Iterable[tuple[Slot, Outcome]]:
    for question, decision in reversed(case.earlier()):
        if question.stage == SWEEP_TRAIN and question.arms[CANDIDATE].tree == case.trees[INCUMBENT]:
            return (trial for trial in case.trials_of(decision) if not trial[0].draw)
    return case.trials_of(calibration)


def _wins_and_losses(
    rewards: dict[str, int], before: Iterable[tuple[Slot, Outcome]]
) -> dict[str, tuple[str, ...]]:
    by_task = defaultdict(list)
    for slot, outcome in before:
        by_task[slot.task].append(outcome.reward)
    changes = {task: reward - mean(by_task[task]) for task, reward in rewards.items()}
    return {
        "won": tuple(task for task, change in changes.items() if change > 0),
        "lost": tuple(task for task, change in changes.items() if change < 0),
    }
