"""A question with all that belongs to it: its plan, gate, tasks and filled slots."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from rsistore.gates.analyses import WithAnalyses
from rsistore.gates.base import Case, Gate, Outcome
from rsistore.gates.claims import gate_for
from rsistore.gates.registry import gate_of
from rsistore.records.analyses import Analyses
from rsistore.records.plans import HOLDOUT, Plan, Suite, TaskRef, suite_of
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trials import Decision, Question, Receipt, Slot
from rsistore.rules.state import Objects, SlotState, State, slot_key, trial_seed


class _Decided(Sequence[tuple[Question, Decision]]):
    """Each is read when it is wanted, since most gates look only at the last few of a long campaign."""

    def __init__(self, objects: Objects, ids: list[str]) -> None:
        self._objects, self._ids = objects, ids

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return _Decided(self._objects, self._ids[index])
        decision = self._objects.get(self._ids[index], Decision)
        return self._objects.get(decision.question, Question), decision


class AskedQuestion:
    """The one view of a question that the driver, the rules and the reports share."""

    def __init__(self, state: State, objects: Objects, question_id: str) -> None:
        self._state, self._objects = state, objects
        self.id = question_id
        self.question = objects.get(question_id, Question)
        self.plan = objects.get(self.question.plan, Plan)
        self.stage = self.plan.stages[self.question.stage]

    @cached_property
    def gate(self) -> Gate:
        gate, question = gate_of(self.stage.gate), self.question
        if question.claim:
            return gate_for(question.claim, gate) or gate  # the rules refuse a claim that has no gate
        if question.stage != HOLDOUT:
            return gate
        campaign = self._state.campaign_numbered(question.campaign)
        if campaign.analyses == Analyses() or campaign.arms != question.arms:
            return gate
        has_candidate = self._objects.get(campaign.last_kept, Commit).tree != question.arms[0].tree
        return WithAnalyses(gate, 1 + has_candidate, campaign.analyses.control_sweeps(len(self.tasks)))

    @property
    def compared(self) -> int:
        """How many arms its verdict is about. The others are those of analyses."""
        return self.gate.compared if isinstance(self.gate, WithAnalyses) else len(self.question.arms)

    @cached_property
    def tasks(self) -> dict[str, TaskRef]:
        return {task.name: task for task in self.plan.tasks(*self.stage.splits)}

    @property
    def case(self) -> Case:
        question = self.question
        return Case(
            seed=question.seed,
            tasks=list(self.tasks.values()),
            arms=len(question.arms),
            deterministic=self.plan.harness.deterministic,
            earlier=self._earlier,
            trials_of=self._trials_of,
            number=question.number,
            trees=[arm.tree for arm in question.arms],
            size_of=self._size_of,
            claim=question.claim or None,
            all_raw=all(suite.goal for suite in self.plan.suites.values()),
            stored_incumbent=bool(question.stored_incumbent),
        )

    @property
    def decision_id(self) -> str | None:
        return self._state.decisions.get(self.id)

    def key(self, slot: Slot) -> str:
        return slot_key(self.plan, self.id, self.question, slot)

    def seed(self, slot: Slot) -> int:
        return trial_seed(self.plan, self.question, slot, self.tasks[slot.task])

    def reference_slot(self, slot: Slot, suite: Suite | None = None) -> Slot | None:
        """The slot that a pairwise judge compares this one with. It is itself in the reference arm."""
        if len(self.question.arms) > 1 and (suite or self.plan.suites[suite_of(slot.task)]).is_pairwise:
            return Slot(self._reference_arm, slot.draw, slot.task)
        return None

    @cached_property
    def _reference_arm(self) -> int:
        return self.gate.reference_arm(self.case)

    def slot_state(self, slot: Slot) -> SlotState | None:
        return self._state.slots.get(self.key(slot))

    def slot_states(self) -> list[SlotState]:
        """Of all its slots that have a receipt, and of those that its arms share with other questions."""
        slots = (Slot(arm, 0, "") for arm in range(len(self.question.arms)))
        scopes = dict.fromkeys([self.id[:32], *(self.key(slot).partition("/")[0] for slot in slots)])
        return [known for scope in scopes for known in self._state.slots.below(f"{scope}/")]

    def filled(self, slot: Slot) -> tuple[str, Receipt] | None:
        """The receipt that fills a slot, with its id."""
        known = self.slot_state(slot)
        return (known.receipt, self._objects.get(known.receipt, Receipt)) if known and known.filled else None

    def _earlier(self) -> Sequence[tuple[Question, Decision]]:
        asked_at = self._state.asked_at.get(self.id) or 0
        dated = self._state.decisions_of(self.question.campaign)
        return _Decided(self._objects, [decision.id for decision in dated if decision.seq < asked_at])

    def _trials_of(self, decision: Decision) -> Iterator[tuple[Slot, Outcome]]:
        for receipt in (self._objects.get(listed, Receipt) for listed in decision.receipts):
            yield receipt.slot, self.gate.classify(receipt)

    def _size_of(self, arm: int) -> int:
        return self._objects.get(self.question.arms[arm].tree, Tree).size
