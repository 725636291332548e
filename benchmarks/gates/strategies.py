"""Ways to spend a campaign's budget: the policies, greedy acceptance, and ideas that were not adopted."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from common import edited

from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Gate, Outcome, Policy, Steps
from rsistore.gates.forecasting.simulation import SimulatedHarness, Simulation, task_refs
from rsistore.gates.forecasting.worlds import Chances
from rsistore.gates.kelly import USUAL_TRIALS
from rsistore.gates.paired import Paired
from rsistore.gates.registry import gate_of
from rsistore.gates.screened import screen
from rsistore.gates.sweep import Sweep
from rsistore.records.plans import JUDGE, Plan
from rsistore.records.proposals import RoundOutcome
from rsistore.records.settings import HarnessSettings, HoldoutSettings
from rsistore.records.trials import Decision, Question, Slot, Verdict
from rsistore.searches.base import ProposalRequest, Search, StageDecision

Mix = Mapping[float, float]  # a proposal's true lift -> how often


class Terms(NamedTuple):
    mix: Mix
    proposal_cost: int = 8  # in trials
    trials: int = 3600
    rounds: int = 10**9


class Campaign:
    """One world and one budget. A seed gives every strategy the same tasks and kinds of proposal."""

    def __init__(self, seed: int, start: Chances, terms: Terms) -> None:
        self.rng, self._edits = np.random.default_rng([1, seed]), random.Random(seed)
        self.terms, self._first_score = terms, float(start.mean())
        self.tasks = task_refs(len(start))
        self.simulation = Simulation(self.rng, self.tasks)
        self.kept = SimulatedHarness("H0", start)
        self.proposals = self.false_keeps = 0

    @property
    def left(self) -> int:
        return self.terms.trials - self.simulation.trials - self.proposals * self.terms.proposal_cost

    @property
    def goes_on(self) -> bool:
        return self.left > 0 and self.proposals < self.terms.rounds

    @property
    def lift(self) -> float:
        return float(self.kept.chances.mean()) - self._first_score

    def propose(self, parent: SimulatedHarness) -> SimulatedHarness:
        """Gains shrink with the room that is left, and losses with the score."""
        self.proposals += 1
        (lift,) = self._edits.choices(list(self.terms.mix), list(self.terms.mix.values()))
        score = float(parent.chances.mean())
        lift *= min(1, (1 - score) / (1 - self._first_score) if lift > 0 else score / self._first_score)
        return self.simulation.harness(edited(self.rng, parent.chances, lift, self._edits.random() < 0.5))

    def passes(self, gate: Gate, incumbent: SimulatedHarness, candidate: SimulatedHarness) -> bool:
        """A comparison that the budget cannot finish keeps nothing."""
        return self.simulation.ask(gate, [incumbent, candidate]).result == "keep" and self.left >= 0

    def keep(self, *edits: SimulatedHarness) -> None:
        """Every edit that comes in without being better than the one before is a false keep."""
        for edit in edits:
            self.false_keeps += bool(edit.chances.mean() <= self.kept.chances.mean() + 1e-9)
            self.kept = edit


Strategy = Callable[[Campaign], None]


def gated(*gates: Gate) -> Strategy:
    def run(campaign: Campaign) -> None:
        while campaign.goes_on:
            candidate = campaign.propose(campaign.kept)
            if all(campaign.passes(gate, campaign.kept, candidate) for gate in gates):
                campaign.keep(candidate)

    return run


def betting(gate: Gate) -> Strategy:
    """As `gated`, through the simulation's short cut."""

    def run(campaign: Campaign) -> None:
        while campaign.goes_on:
            arms = [campaign.kept, campaign.propose(campaign.kept)]
            if (
                campaign.simulation.ask(gate, arms, JUDGE, campaign.tasks, quick=True).winner
                and campaign.left >= 0
            ):
                campaign.keep(arms[CANDIDATE])

    return run


def greedy(campaign: Campaign) -> None:
    """Keep whatever beats the best score so far in one sweep."""

    def sweep(harness: SimulatedHarness) -> int:
        campaign.simulation.trials += len(campaign.tasks)
        return np.count_nonzero(campaign.rng.random(len(campaign.tasks)) < harness.chances)

    best = sweep(campaign.kept)
    while campaign.goes_on:
        candidate = campaign.propose(campaign.kept)
        score = sweep(candidate)
        if score > best and campaign.left >= 0:
            best = score
            campaign.keep(candidate)


class BankContext:
    """Serves the product's own search from a simulated campaign."""

    def __init__(self, campaign: Campaign, policy: Policy) -> None:
        self._campaign = campaign
        self.plan = Plan(0, HarnessSettings("true"), {}, policy.stages(), HoldoutSettings(), None)
        self.proposal: list[str] = []  # this round's
        self._gates = {name: gate_of(stage.gate) for name, stage in self.plan.stages.items()}
        self._lines = {campaign.kept.tree: [campaign.kept]}  # each harness, after its ancestors

    @property
    def incumbent(self) -> str:
        return self._campaign.kept.tree

    def earlier(self) -> Sequence[tuple[Question, Decision]]:
        return self._campaign.simulation.decided

    def is_closing(self, share: float = 1) -> bool:
        campaign, comparison = self._campaign, self._gates[JUDGE].most_trials(Case("", self._campaign.tasks))
        return campaign.left < share * comparison or not campaign.goes_on

    def is_short_of_trials(self) -> bool:
        campaign = self._campaign
        return campaign.left < (campaign.terms.rounds - campaign.proposals + 1) * USUAL_TRIALS

    def was_asked(self, stage: str, commits: Sequence[str]) -> bool:
        return False

    def propose(self, brief: ProposalRequest) -> list[str]:
        if not self.proposal:
            line = self._lines[brief.parent or self.incumbent]
            edit = self._campaign.propose(line[-1])
            self._lines[edit.tree], self.proposal = [*line, edit], [edit.tree]
        return self.proposal

    def admit(self, candidate: str) -> None:
        return None

    def ask(self, stage: str, commits: Sequence[str]) -> StageDecision:
        simulation = self._campaign.simulation
        simulation.ask(self._gates[stage], [self._lines[commit][-1] for commit in commits], stage)
        return StageDecision("", simulation.decided[-1][1])

    def judge(self, candidate: str) -> RoundOutcome:
        campaign, line = self._campaign, self._lines[candidate]
        if campaign.passes(self._gates[JUDGE], campaign.kept, line[-1]):
            campaign.keep(*line[len(self._lines[self.incumbent]) :])
        return RoundOutcome("undecided", "")


def looping(policy: Policy, search: Search) -> Strategy:
    def run(campaign: Campaign) -> None:
        context = BankContext(campaign, policy)
        while campaign.goes_on:
            context.proposal = []
            search.play(context)

    return run


class SeparateScreen(Gate, frozen=True):
    """A screen whose trials the test cannot use. It flatters train, which here is just like validation."""

    def steps(self, case: Case) -> Steps:
        verdict = yield from screen(case, 180, 2.3)
        return Verdict("keep", "", CANDIDATE) if verdict.winner == CANDIDATE else verdict


class Reusing(Simulation):
    """A task's j-th draw takes the incumbent's j-th stored trial of it. The test's bound is then unproven."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stored: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        self._taken = Counter[tuple[int, str]]()

    def trial(self, harness: SimulatedHarness, slot: Slot) -> Outcome:
        if slot.arm != INCUMBENT:
            return super().trial(harness, slot)
        stored, key = self._stored[harness.tree, slot.task], (len(self.decided), slot.task)
        self._taken[key] += 1
        if self._taken[key] > len(stored):
            stored.append(super().trial(harness, slot))
        return stored[self._taken[key] - 1]


def reusing(campaign: Campaign) -> None:
    campaign.simulation = Reusing(campaign.rng, campaign.tasks)
    gated(Paired())(campaign)


def racing(campaign: Campaign, rounds: Sequence[int] = (6, 9, 14)) -> None:
    """Halve a field of eight on so many tasks a round, and test the winner."""
    while campaign.goes_on:
        field = [(0, campaign.propose(campaign.kept)) for _ in range(2 ** len(rounds))]
        for size in rounds:
            tasks = [campaign.tasks[i] for i in campaign.rng.permutation(len(campaign.tasks))[:size]]
            means = campaign.simulation.ask(Sweep(), [arm for _, arm in field], "race", tasks).means
            field = [(total + mean * size, arm) for (total, arm), mean in zip(field, means, strict=True)]
            field = sorted(field, key=lambda entry: -entry[0])[: len(field) // 2]
        if campaign.passes(Paired(), campaign.kept, field[0][1]):
            campaign.keep(field[0][1])
