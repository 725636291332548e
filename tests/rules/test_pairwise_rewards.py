"""Forged rewards of a pairwise judge."""

from msgspec.structs import replace

from rsistore.records.base import ONE
from rsistore.records.events import Recorded
from rsistore.records.plans import JUDGE, TIE, Plan
from rsistore.records.settings import CustomVerifier
from rsistore.records.trials import Slot
from support.ledgers import refused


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
