"""`noise-band`: calibrate once; then sweep each edit on train and, above the band, on validation."""

from functools import partial

from rsistore.errors import Refused
from rsistore.gates.base import CANDIDATE
from rsistore.gates.presets.noise_band import CALIBRATE_TRAIN, CALIBRATE_VALIDATION, NO_ROOM, SWEEP_TRAIN
from rsistore.records.base import ONE
from rsistore.records.proposals import RoundOutcome
from rsistore.records.trials import Verdict
from rsistore.searches.base import Evaluator, Search, climb


def calibrate(evaluator: Evaluator) -> None:
    train = _calibrated(evaluator, CALIBRATE_TRAIN)
    if train.reason == NO_ROOM:
        tasks, rate, band = train.figures["tasks"], train.figures["mean"] / ONE, train.figures["band"] / ONE
        evaluator.warn(
            f"no KEEP is possible: on {tasks} train tasks the baseline scores {rate:.3f} and the band is "
            f"{band:.3f}, so an edit would have to score above {rate + band:.3f}"
        )
    _calibrated(evaluator, CALIBRATE_VALIDATION)


def _calibrated(evaluator: Evaluator, stage: str) -> Verdict:
    verdict = evaluator.ask(stage, [evaluator.baseline]).decision.verdict
    if not verdict.figures:
        cause = "contradict the plan" if verdict.reason == "plumbing" else "left no task with a result"
        hint = "see why with `rsis run H0`, mend it, and begin again with `rsis start --new`"
        raise Refused("uncalibrated", f"the baseline's sweeps {cause}, so there is no band", hint)
    return verdict


def evaluate(evaluator: Evaluator, candidate: str) -> RoundOutcome:
    decision_id, decision = evaluator.ask(SWEEP_TRAIN, [evaluator.incumbent, candidate])
    if decision.verdict.winner == CANDIDATE:
        return evaluator.judge(candidate)
    return RoundOutcome("discard", decision.verdict.reason, candidate, decision_id, decision.question)


SEARCH = Search(partial(climb, evaluate=evaluate), evaluate, calibrate)
