"""The analyses' figures. None is stored: each follows from the declaration and the decision's receipts."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

from rsistore.experiment.findings import (
    Attribution,
    Checkpoint,
    Control,
    Crashes,
    Finalist,
    Findings,
    Interaction,
    Reach,
    SuiteLift,
    Transfer,
)
from rsistore.gates.analyses import WithAnalyses
from rsistore.gates.base import INCUMBENT, Outcome, mean
from rsistore.gates.holdout import Pairs, lifts_by_suite, reward_pairs
from rsistore.gates.pareto import pareto, suite_winners
from rsistore.ledger.reader import History
from rsistore.records.analyses import Hybrid
from rsistore.records.base import ONE, short
from rsistore.records.plans import Plan
from rsistore.records.trials import Lift, Receipt, Slot
from rsistore.rules.analyses import finalists_among, paths_of, scored_points
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import Campaign

THIS_EXPERIMENT = "this experiment"


def suite_lift(lift: Lift) -> SuiteLift:
    interval = (lift.low / ONE, lift.high / ONE)
    return SuiteLift(
        lift.tasks, lift.baseline / ONE, lift.candidate / ONE, lift.lift / ONE, interval, lift.finding
    )


def findings_of(history: History, campaign: Campaign) -> Findings:
    """Of a campaign whose holdout has ended."""
    asked = history.asked(campaign.holdout_consumed or "")
    if not isinstance(gate := asked.gate, WithAnalyses):
        return Findings()
    attempt = _HoldoutAttempt(history, campaign, asked, gate)
    return Findings(
        list(attempt.checkpoints()),
        list(attempt.attribution()),
        list(attempt.transfer()),
        attempt.control(),
        list(attempt.finalists()),
        sum(attempt.outcome(slot).kind != "scored" for slot in gate.further_slots(asked.case)),
    )


def reach_of(suites: dict[str, SuiteLift], own: Sequence[str]) -> Reach:
    abroad = {lift.finding for name, lift in suites.items() if name not in own}
    if not abroad:
        return "untested"
    if "gain" in abroad:
        return "mixed" if "loss" in abroad else "transfers"
    return "own_suites_only" if any(lift.finding == "gain" for lift in suites.values()) else "no_gain"


class _HoldoutAttempt:
    def __init__(
        self, history: History, campaign: Campaign, asked: AskedQuestion, gate: WithAnalyses
    ) -> None:
        self._history, self._campaign, self._asked, self._gate = history, campaign, asked, gate
        self._analyses, self._candidate = campaign.analyses, gate.compared - 1
        self._sweeps = gate.sweeps(asked.case)
        self._receipts: dict[Slot, Receipt] = {}

    def _receipt(self, slot: Slot) -> Receipt:
        if slot not in self._receipts:
            filled = self._asked.filled(slot)
            assert filled, "the decision has read every slot"
            self._receipts[slot] = filled[1]
        return self._receipts[slot]

    def outcome(self, slot: Slot) -> Outcome:
        return self._gate.classify(self._receipt(slot))

    def _crashed(self, slot: Slot) -> bool:
        """A timeout is none: a module may well be what makes the harness fast enough."""
        return self._receipt(slot).ending in ("crashed", "not_run")

    def checkpoints(self) -> Iterator[Checkpoint]:
        for number, arm in enumerate(self._analyses.checkpoints):
            yield Checkpoint(f"H{number}", self._campaign.checkpoints[number], self._lifts(INCUMBENT, arm))

    def finalists(self) -> Iterator[Finalist]:
        history, kept = self._history, self._campaign.checkpoints
        points = (
            scored_points(history.state, self._campaign, history.store) if self._analyses.finalists else []
        )
        frontier, winners = pareto(points), suite_winners(points)
        for point, arm in zip(finalists_among(points), self._analyses.finalists, strict=True):
            commit = point.arm.commit
            yield Finalist(
                f"H{kept.index(commit)}" if commit in kept else short(commit),
                commit,
                point.score / ONE,
                point.context,
                point in frontier,
                [suite for suite, winner in winners.items() if winner == point],
                self._lifts(INCUMBENT, arm),
            )

    def attribution(self) -> Iterator[Attribution]:
        hybrids = self._analyses.hybrids
        alone = {hybrid.modules[0]: hybrid.arm for hybrid in hybrids if len(hybrid.modules) == 1}
        for hybrid in hybrids:
            if hybrid.arm is not None:
                yield self._attributed(hybrid, hybrid.arm, [alone[name] for name in hybrid.modules])
            else:
                files = paths_of(self._analyses.modules, hybrid.modules)
                yield Attribution(list(hybrid.modules), files, "not_identifiable", True, None, {}, {})

    def _attributed(self, hybrid: Hybrid, arm: int, alone: list[int | None]) -> Attribution:
        working = [one for one in alone if one is not None]
        coupled, is_pair = len(working) < len(alone), len(alone) > 1
        interaction = self._interaction(working[0], working[1], arm) if is_pair and not coupled else {}
        interacts = coupled or any(one.found for one in interaction.values())
        return Attribution(
            list(hybrid.modules),
            paths_of(self._analyses.modules, hybrid.modules),
            "interaction" if interacts else "no_interaction" if is_pair else "module",
            coupled,
            self._campaign.arms[arm].commit,
            self._by_suite(partial(self._pairs_without_crashes, arm)),
            interaction,
            self._crashes(arm),
        )

    def _pairs_without_crashes(self, arm: int, task: str) -> Pairs:
        """A crash shows that the harness needs the module to run, and not that the module helps."""
        pairs = reward_pairs(self.outcome, arm, self._candidate, range(self._sweeps), task)
        crashed = (self._crashed(Slot(arm, draw, task)) for draw in range(self._sweeps))
        return [(max(pair), pair[1]) if one else pair for pair, one in zip(pairs, crashed, strict=True)]

    def _crashes(self, arm: int) -> dict[str, Crashes]:
        found = {}
        for name, suite in self._asked.plan.suites.items():
            runs = list(product(range(self._sweeps), (task.name for task in suite.holdout)))
            without, usual = (
                sum(self._crashed(Slot(one, *run)) for run in runs) for one in (arm, self._candidate)
            )
            if without:
                found[name] = Crashes(without, usual, len(runs))
        return found

    def _interaction(self, first: int, second: int, both: int) -> dict[str, Interaction]:
        def halves(task: str) -> Pairs:
            """Halved, to stay within the range of a difference of rewards."""
            runs = product((first, second, both, self._candidate), range(self._sweeps))
            slots = [Slot(arm, draw, task) for arm, draw in runs]
            if any(self.outcome(slot).kind == "closed" or self._crashed(slot) for slot in slots):
                return [(0, 0)]  # an outage or a crash must not look like an interaction, of either sign
            apart, together = (
                mean([reward for arm in arms for reward in self._rewards(arm, task)])
                for arms in ((first, second), (self._candidate, both))
            )
            return [(apart, together)]

        return {
            suite: Interaction(
                2 * half.lift, (2 * half.interval[0], 2 * half.interval[1]), half.finding != "inconclusive"
            )
            for suite, half in self._by_suite(halves).items()
        }

    def transfer(self) -> Iterator[Transfer]:
        arms, own = self._campaign.arms, evolved_on(self._asked.plan)
        rows = [(s.name, s.store, s.suites, s.baseline_arm, s.candidate_arm) for s in self._analyses.sources]
        here = (THIS_EXPERIMENT, self._history.state.summary.store or "", own, INCUMBENT, self._candidate)
        for name, store, suites, before, after in [here, *rows] if rows else []:
            lifts = self._lifts(before, after)
            commits = arms[before].commit, arms[after].commit
            yield Transfer(name, store, list(suites), *commits, lifts, reach_of(lifts, suites))

    def control(self) -> dict[str, Control]:
        if not self._gate.control_sweeps:
            return {}
        attempts = self._sweeps + self._gate.control_sweeps

        def of_h0(task: str) -> list[int]:
            """An attempt that the user closed counts against the candidate, as in the holdout's report."""
            outcomes = (self.outcome(Slot(INCUMBENT, draw, task)) for draw in range(attempts))
            return [ONE if outcome.kind == "closed" else outcome.reward for outcome in outcomes]

        def against(pick: Callable[[list[int]], int]) -> dict[str, SuiteLift]:
            return self._by_suite(
                lambda task: [(pick(of_h0(task)), mean(self._rewards(self._candidate, task)))]
            )

        once, usual, best = against(lambda rewards: rewards[0]), against(mean), against(max)
        return {suite: Control(attempts, once[suite], usual[suite].baseline, best[suite]) for suite in once}

    def _rewards(self, arm: int, task: str) -> list[int]:
        return [self.outcome(Slot(arm, draw, task)).reward for draw in range(self._sweeps)]

    def _lifts(self, before: int, after: int) -> dict[str, SuiteLift]:
        return self._by_suite(partial(reward_pairs, self.outcome, before, after, range(self._sweeps)))

    def _by_suite(self, pairs_of: Callable[[str], Pairs]) -> dict[str, SuiteLift]:
        lifts = lifts_by_suite(self._asked.tasks.values(), pairs_of)
        return {suite: suite_lift(lift) for suite, lift in lifts.items()}


def evolved_on(plan: Plan) -> tuple[str, ...]:
    return tuple(name for name, suite in plan.suites.items() if suite.tasks("train", "validation"))


def described(campaign: Campaign, plan: Plan) -> dict[str, str]:
    """Each analysis that was declared, and what it covers."""
    analyses = campaign.analyses
    hybrids = (
        " + ".join(hybrid.modules) + (" (cannot go back alone)" if hybrid.arm is None else "")
        for hybrid in analyses.hybrids
    )
    sweeps = analyses.control_sweeps(len(plan.tasks("holdout")))
    last = len(analyses.checkpoints) - 1
    texts = {
        "checkpoints": f"H0 to H{last}" if last > 0 else "",
        "finalists": "H0, the frontier and each suite's winner" if analyses.finalists else "",
        "attribution": ", ".join(hybrids),
        "transfer": ", ".join(source.name for source in analyses.sources),
        "control": f"H0 sweeps {sweeps:,} more times, for the search's {analyses.control_trials:,} trials"
        if sweeps
        else "",
    }
    return {name: text for name, text in texts.items() if text}
