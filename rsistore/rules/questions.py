"""A question with all that belongs to it: its plan, gate, tasks and filled slots."""

from collections.abc import Sequence
from functools import cached_property

from rsistore.gates.base import Case, Gate
from rsistore.gates.registry import gate_of
from rsistore.records.plans import Plan, TaskRef
from rsistore.records.trials import Decision, Question, Receipt, Slot
from rsistore.rules.state import Objects, SlotState, State, slot_key, trial_seed


class Inquiry:
    """The driver, the rules and the reports all see a question through this."""

    def __init__(self, state: State, objects: Objects, question_id: str) -> None:
        self._state, self._objects = state, objects
        self.id = question_id
        self.question = objects.get(question_id, Question)
        self.plan = objects.get(self.question.plan, Plan)
        self.stage = self.plan.stages[self.question.stage]

    @cached_property
    def gate(self) -> Gate:
        return gate_of(self.stage.gate)

    @cached_property
    def tasks(self) -> dict[str, TaskRef]:
        return {task.name: task for task in self.plan.tasks(*self.stage.splits)}

    @property
    def case(self) -> Case:
        tasks, arms = list(self.tasks.values()), len(self.question.arms)
        return Case(self.question.seed, tasks, arms, self.plan.harness.deterministic, self._earlier)

    @property
    def decision_id(self) -> str | None:
        return self._state.decisions.get(self.id)

    def key(self, slot: Slot) -> str:
        return slot_key(self.plan, self.id, self.question, slot)

    def seed(self, slot: Slot) -> int:
        return trial_seed(self.plan, self.question, slot, self.tasks[slot.task])

    def slot_state(self, slot: Slot) -> SlotState | None:
        return self._state.slots.get(self.key(slot))

    def filled(self, slot: Slot) -> tuple[str, Receipt] | None:
        """The receipt that fills a slot, with its id."""
        known = self.slot_state(slot)
        return (known.receipt, self._objects.get(known.receipt, Receipt)) if known and known.filled else None

    def _earlier(self) -> Sequence[tuple[Question, Decision]]:
        """The campaign's decided questions that were asked before this one."""
        asked = self._state.questions_of(self.question.campaign)
        decided = (
            (question, self._state.decisions.get(question)) for question in asked[: asked.index(self.id)]
        )
        return [
            (self._objects.get(question, Question), self._objects.get(decision, Decision))
            for question, decision in decided
            if decision
        ]
