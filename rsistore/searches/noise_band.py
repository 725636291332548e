"""`noise-band`: calibrate once; then sweep each edit on train and, above the band, on validation."""

from functools import partial

from rsistore.errors import Refused
from rsistore.gates.base import CANDIDATE
from rsistore.gates.presets.noise_band import CALIBRATE_TRAIN, CALIBRATE_VALIDATION, NO_ROOM, SWEEP_TRAIN
from rsistore.records.base import ONE
from rsistore.records.proposals import RoundOutcome
from rsistore.records.trials import Verdict
from rsistore.searches.base import Bench, Search, climb


def calibrate(bench: Bench) -> None:
    train = _calibrated(bench, CALIBRATE_TRAIN)
    if train.reason == NO_ROOM:
        tasks, rate, band = train.figures["tasks"], train.figures["mean"] / ONE, train.figures["band"] / ONE
        bench.warn(
            f"no KEEP is possible: on {tasks} train tasks the baseline scores {rate:.3f} and the band is "
            f"{band:.3f}, so an edit would have to score above {rate + band:.3f}"
        )
    _calibrated(bench, CALIBRATE_VALIDATION)


def _calibrated(bench: Bench, stage: str) -> Verdict:
    verdict = bench.ask(stage, [bench.baseline]).decision.verdict
    if not verdict.figures:
        cause = "contradict the plan" if verdict.reason == "plumbing" else "left no task with a result"
        hint = "see why with `rsis run H0`, mend it, and begin again with `rsis start --new`"
        raise Refused("uncalibrated", f"the baseline's sweeps {cause}, so there is no band", hint)
    return verdict


def contest(bench: Bench, candidate: str) -> RoundOutcome:
    decision_id, decision = bench.ask(SWEEP_TRAIN, [bench.incumbent, candidate])
    if decision.verdict.winner == CANDIDATE:
        return bench.judge(candidate)
    return RoundOutcome("discard", decision.verdict.reason, candidate, decision_id, decision.question)


SEARCH = Search(partial(climb, contest=contest), contest, calibrate)
