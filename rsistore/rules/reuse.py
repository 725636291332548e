"""Rule 5 across plans: where the output of an earlier trial may take the place of a new one."""

from msgspec import UNSET
from msgspec.structs import replace

from rsistore.gates.registry import pinned_policy
from rsistore.records.plans import HOLDOUT, RUN, Plan
from rsistore.records.settings import HoldoutSettings, SplitSettings
from rsistore.records.trials import Receipt, Slot
from rsistore.rules.checks import expect
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import Objects, State


def may_reuse(asked: AskedQuestion, slot: Slot) -> bool:
    """Only where whoever has seen the stored output gains nothing by choosing it over a new one."""
    plan, stage = asked.plan, asked.question.stage
    if stage == HOLDOUT:
        return False
    if not (plan.harness.deterministic and slot.draw == 0):
        return stage == RUN
    # Such a trial serves every question of the campaign. Its output is fixed, but its time is not.
    decides = stage != RUN or any("train" in one.splits for name, one in plan.stages.items() if name != RUN)
    return not decides or pinned_policy(plan).reads_only_scores


def is_same_trial(asked: AskedQuestion, slot: Slot, earlier: AskedQuestion, its_slot: Slot) -> bool:
    """Whether the two slots give one harness the same task, under the same settings."""
    task, its_task = asked.tasks[slot.task], earlier.tasks[its_slot.task]
    return (
        earlier.question.stage != HOLDOUT
        and (slot.draw, slot.task, task.fingerprint) == (its_slot.draw, its_slot.task, its_task.fingerprint)
        and asked.question.arms[slot.arm].tree == earlier.question.arms[its_slot.arm].tree
        and _run_settings(asked.plan, task.suite) == _run_settings(earlier.plan, task.suite)
        and not task.files  # a Harbor task's output is its container, which is not stored
        # An environment is given the whole task, with its target.
        and (task.content == its_task.content or not asked.plan.suites[task.suite].environment)
    )


def _run_settings(plan: Plan, name: str) -> Plan:
    """The plan without what a harness cannot notice. So a setting that is added later counts by itself."""
    suite = replace(plan.suites[name], verifier="", grader=None, range=None, plugin=UNSET, reader=UNSET)
    suite = replace(suite, split=SplitSettings(), train=(), validation=(), holdout=())
    return replace(
        plan, suites={name: suite}, stages={}, holdout=HoldoutSettings(), baseline=None, protocol=""
    )


def holds_run(receipt: Receipt) -> bool:
    """Whether the harness ran to its end with no outage, whatever then became of the verifier."""
    return receipt.ending not in ("interrupted", "closed") and bool(receipt.ungraded or not receipt.faults)


def reusing(asked: AskedQuestion, slot: Slot, source_id: str, objects: Objects) -> Receipt:
    """The first receipt of a slot that reuses a trial. A harness that left nothing gets no second try."""
    source = objects.get(source_id, Receipt)
    return replace(
        objects.get(source.grades, Receipt) if source.grades else source,
        plan=asked.question.plan,
        question=asked.id,
        slot=slot,
        attempt=0,
        task=asked.tasks[slot.task].content,
        reuses=source_id,
        ungraded=bool(source.ungraded or source.reward is not None) or UNSET,
        reward=None,
        metric=None,
        metrics=UNSET,
        against=UNSET,
        feedback=None,
        faults=(),
        verifier_usage=None,
        failed_gradings=UNSET,
    )


def check_reuse(state: State, asked: AskedQuestion, receipt: Receipt, objects: Objects, what: str) -> None:
    """For the first receipt of an attempt that names another in `reuses`."""
    source_id, slot = receipt.reuses or "", receipt.slot
    source = objects.get(source_id, Receipt)
    earlier = AskedQuestion(state, objects, source.question)
    known = earlier.slot_state(source.slot)
    expect(known and known.receipt, source_id, f"{what} reused trial, as it was recorded")
    expect(may_reuse(asked, slot), True, f"{what} reuse, where that cannot bias a verdict")
    expect(is_same_trial(asked, slot, earlier, source.slot), True, f"{what} reuse of the same trial")
    expect(holds_run(source), True, f"{what} reuse of a finished trial")
    # Other targets may give the scan more to find.
    flags = tuple(sorted({*source.flags, *receipt.flags}))
    expected = replace(reusing(asked, slot, source_id, objects), flags=flags)
    expect(receipt == expected, True, f"{what} faithful copy of the reused trial")
