"""Forged rewards of a pairwise judge."""

import pytest
from msgspec.structs import replace

from rsistore.errors import BadInput
from rsistore.records.base import ONE
from rsistore.records.events import Recorded
from rsistore.records.plans import JUDGE, TIE, GateSpec, Plan
from rsistore.records.settings import CustomVerifier, HarnessSettings
from rsistore.records.trials import Slot
from rsistore.rules.pairwise import check_plan
from support.ledgers import STAGES, HandLedger, refused


def comparison(ledger):
    suite = ledger.objects.get(ledger.plan(), Plan).suites["suite"]
    judge = CustomVerifier(model="m", rubric="Better?", pairwise=True)
    ledger.start(suites={"suite": replace(suite, verifier=judge)})
    return ledger.ask(JUDGE, ledger.h0, ledger.h1)


@refused("reward as the reference")
def test_a_reference_that_is_marked_down(ledger):
    return ledger.recorded(comparison(ledger), reward=0)


@refused("opponent")
def test_a_win_over_the_output_of_another_draw(ledger):
    question = comparison(ledger)
    first, second = (ledger.receipt(question, at=Slot(0, draw, "suite/b"), reward=TIE) for draw in (0, 1))
    ledger.add(Recorded((first, second), 0))
    ledger.add(ledger.recorded(question, at=Slot(1, 0, "suite/b"), reward=ONE, against=first))
    return ledger.recorded(question, at=Slot(1, 1, "suite/b"), reward=ONE, against=first)


@refused("opponent")
def test_a_win_before_the_reference_has_run(ledger):
    return ledger.recorded(comparison(ledger), at=Slot(1, 0, "suite/b"), reward=ONE)


@pytest.mark.parametrize(
    ("gate", "settings", "deterministic", "named"),
    [
        ("cheaper", {}, False, "gate.policy"),
        ("kelly", {"must_pass": ["suite/b"]}, False, "gate.must_pass"),
        ("kelly", {}, True, "harness.deterministic"),
    ],
)
def test_a_plan_that_would_read_such_a_reward_alone_is_refused(gate, settings, deterministic, named):
    ledger, stages = HandLedger(), {JUDGE: replace(STAGES[JUDGE], gate=GateSpec(gate, 1, settings))}
    harness = HarnessSettings("true", deterministic=deterministic)
    plan = ledger.objects.get(ledger.plan(stages=stages, harness=harness), Plan)
    check_plan(plan)
    judged = replace(
        plan.suites["suite"], verifier=CustomVerifier(model="m", rubric="Better?", pairwise=True)
    )
    with pytest.raises(BadInput, match=named):
        check_plan(replace(plan, suites={"suite": judged}))
