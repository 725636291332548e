"""Ways to spend a campaign's budget: the policies, their rivals, and ideas that were not adopted."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gepa
import numpy as np
from common import edited

from rsistore.gates.base import CANDIDATE, INCUMBENT, Case, Gate, Outcome, Steps
from rsistore.gates.paired import Paired
from rsistore.gates.screened import Screened
from rsistore.gates.simulation import Harness, Simulation, task_refs
from rsistore.gates.sweep import Sweep
from rsistore.gates.worlds import Chances
from rsistore.records.trials import Slot, Verdict

BUDGET = 3600
Mix = Mapping[float, float]  # a proposal's true lift -> how often


class Campaign:
    """One world and one budget. A seed gives every strategy the same tasks and kinds of proposal."""

    def __init__(self, seed: int, start: Chances, mix: Mix, proposal_cost: int) -> None:
        self.rng, self._edits = np.random.default_rng([1, seed]), np.random.default_rng([2, seed])
        self._mix, self._proposal_cost, self._first_score = mix, proposal_cost, start.mean()
        self.tasks = task_refs(len(start))
        self.simulation = Simulation(self.rng, self.tasks)
        self.kept = Harness("H0", start)
        self.proposals = self.false_keeps = 0

    @property
    def left(self) -> int:
        return BUDGET - self.simulation.trials - self.proposals * self._proposal_cost

    @property
    def lift(self) -> float:
        return float(self.kept.chances.mean() - self._first_score)

    def propose(self, parent: Harness) -> Harness:
        """Gains shrink with the room that is left, and losses with the score."""
        self.proposals += 1
        lift, score = self._edits.choice(list(self._mix), p=list(self._mix.values())), parent.chances.mean()
        lift *= min(1, (1 - score) / (1 - self._first_score) if lift > 0 else score / self._first_score)
        return self.simulation.harness(edited(self.rng, parent.chances, lift, self._edits.random() < 0.5))

    def passes(self, gate: Gate, incumbent: Harness, candidate: Harness) -> bool:
        """A comparison that the budget cannot finish keeps nothing."""
        return self.simulation.ask(gate, [incumbent, candidate]).result == "keep" and self.left >= 0

    def keep(self, *edits: Harness) -> None:
        """Every edit that comes in without being better than the one before is a false keep."""
        for edit in edits:
            self.false_keeps += bool(edit.chances.mean() <= self.kept.chances.mean() + 1e-9)
            self.kept = edit


Strategy = Callable[[Campaign], None]


def gated(*gates: Gate) -> Strategy:
    def run(campaign: Campaign) -> None:
        while campaign.left > 0:
            candidate = campaign.propose(campaign.kept)
            if all(campaign.passes(gate, campaign.kept, candidate) for gate in gates):
                campaign.keep(candidate)

    return run


def greedy(campaign: Campaign) -> None:
    """Keep whatever beats the best score so far in one sweep."""
    (best,) = campaign.simulation.ask(Sweep(), [campaign.kept]).means
    while campaign.left > 0:
        candidate = campaign.propose(campaign.kept)
        (score,) = campaign.simulation.ask(Sweep(), [candidate]).means
        if score > best and campaign.left >= 0:
            best = score
            campaign.keep(candidate)


class GepaAdapter:
    """GEPA's view of a campaign. Its reflection is replaced by the proposals that the others get."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self.harnesses = {campaign.kept.tree: campaign.kept}
        self.too_late: set[str] = set()

    def evaluate(self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False) -> Any:
        harness, simulation = self.harnesses[candidate["tree"]], self._campaign.simulation
        scores = [float(simulation.trial(harness, Slot(0, 0, task)).reward > 0) for task in batch]
        if self._campaign.left < 0 and len(batch) == len(self._campaign.tasks):
            self.too_late.add(harness.tree)
        return gepa.EvaluationBatch(scores, scores, scores if capture_traces else None)

    def make_reflective_dataset(self, candidate: Any, batch: Any, components: list[str]) -> Any:
        return {"tree": [{"scores": batch.scores}]}

    def propose_new_texts(self, candidate: dict[str, str], dataset: Any, components: Any) -> dict[str, str]:
        child = self._campaign.propose(self.harnesses[candidate["tree"]])
        self.harnesses[child.tree] = child
        return {"tree": child.tree}

    def log(self, message: str) -> None:
        pass


def by_gepa(**options: Any) -> Strategy:
    """Its minibatches come from the tasks that it is scored on. A keep is a change of its best candidate."""

    def run(campaign: Campaign) -> None:
        adapter, tasks = GepaAdapter(campaign), [task.name for task in campaign.tasks]
        result = gepa.optimize(
            {"tree": campaign.kept.tree},
            tasks,
            adapter=adapter,
            logger=adapter,
            stop_callbacks=lambda _: campaign.left <= 0,
            track_best_outputs=False,
            seed=int(campaign.rng.integers(2**31)),
            **options,
        )
        best = result.val_aggregate_scores[0]
        for candidate, score in zip(result.candidates, result.val_aggregate_scores, strict=True):
            if score > best and candidate["tree"] not in adapter.too_late:
                best = score
                campaign.keep(adapter.harnesses[candidate["tree"]])

    return run


class ScreenAlone(Screened, frozen=True):
    """The screen with no test behind it."""

    def compare(self, case: Case) -> Steps:
        return (yield from self.screen(case)) or Verdict("keep", "passed", winner=CANDIDATE)


class Reusing(Simulation):
    """A task's j-th draw takes the incumbent's j-th stored trial of it. The test's bound is then unproven."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._stored: dict[tuple[str, str], list[Outcome]] = defaultdict(list)
        self._taken = Counter[tuple[int, str]]()

    def trial(self, harness: Harness, slot: Slot) -> Outcome:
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
    while campaign.left > 0:
        field = [(0, campaign.propose(campaign.kept)) for _ in range(2 ** len(rounds))]
        for size in rounds:
            tasks = [campaign.tasks[i] for i in campaign.rng.permutation(len(campaign.tasks))[:size]]
            means = campaign.simulation.ask(Sweep(), [arm for _, arm in field], "race", tasks).means
            field = [(total + mean * size, arm) for (total, arm), mean in zip(field, means, strict=True)]
            field = sorted(field, key=lambda entry: -entry[0])[: len(field) // 2]
        if campaign.passes(Paired(), campaign.kept, field[0][1]):
            campaign.keep(field[0][1])


def banking(campaign: Campaign, size: int = 8, reserve: int = 320) -> None:
    """Build on whatever passes the screen, and test the pile when it is full or the budget ends."""
    while campaign.left > 0:
        pile = [campaign.kept]
        while campaign.left > (reserve if len(pile) > 1 else 0) and len(pile) <= size:
            candidate = campaign.propose(pile[-1])
            if campaign.passes(ScreenAlone(cap=180), pile[-1], candidate):
                pile.append(candidate)
        if len(pile) > 1 and campaign.passes(Paired(), campaign.kept, pile[-1]):
            campaign.keep(*pile[1:])
